#include "kernels/matmul/tiling.h"

#include <algorithm>

namespace pumice::kernels {
namespace {

using gpu::Capabilities;

// The bytes that cooperative.glsl stages a step of the factors in.
int staged_bytes(const Problem& problem, const Tiling& tiling) {
  int bytes = 0;
  for (int side = 0; side < 2; ++side) {
    const int outer = side == 0 ? tiling.m : tiling.n;
    const int lines = problem.fetches[side].along_k ? outer : tiling.k;
    if (!tiling.direct[side]) bytes += 2 * outer * tiling.k + lines * kVectorBytes;
  }
  return bytes;
}

bool suits(const gpu::MatrixShape& shape, const Problem& problem, const Tiling& tiling) {
  const bool is_direct = tiling.direct[0] || tiling.direct[1];
  const int run = is_direct ? 32 : shape.k;
  return shape.operand == problem.dtype && shape.m % 8 == 0 && shape.n % 8 == 0 &&
         shape.k % 8 == 0 && (!is_direct || (shape.m == 16 && shape.n == 16 && shape.k == 16)) &&
         tiling.m % (tiling.workers_m * shape.m) == 0 &&
         tiling.n % (tiling.workers_n * shape.n) == 0 && tiling.k % (tiling.slices * run) == 0;
}

}  // namespace

int Tiling::threads(const Capabilities& capabilities) const {
  const int lanes = algorithm == Algorithm::Cooperative ? capabilities.subgroup_size : 1;
  return workers_m * workers_n * slices * lanes;
}

std::optional<MatrixPlan> plan_matrices(const Problem& problem, const Tiling& tiling,
                                        const Capabilities& capabilities) {
  for (int side = 0; side < 2; ++side) {
    const Fetch& fetch = problem.fetches[side];
    const bool can_be_direct = capabilities.quad_matrices && fetch.threads_along_k && fetch.whole;
    if (tiling.direct[side] && !can_be_direct) return std::nullopt;
  }
  const auto shape = std::ranges::find_if(capabilities.cooperative_matrices,
                                          [&](const auto& s) { return suits(s, problem, tiling); });
  if (shape == capabilities.cooperative_matrices.end()) return std::nullopt;

  // Narrow subgroups have few registers to hold their sums in.
  const int fragments =
      tiling.m / tiling.workers_m / shape->m * (tiling.n / tiling.workers_n / shape->n);
  if (2 * fragments > capabilities.subgroup_size) return std::nullopt;
  const int room = capabilities.shared_bytes;
  const int staged = staged_bytes(problem, tiling);
  const int results = tiling.slices * tiling.m * (tiling.n + 4) * 4;
  const bool at_once = results <= room && tiling.m * tiling.n <= 32 * tiling.threads(capabilities);
  const int rounds = at_once ? 1 : tiling.m / tiling.workers_m / shape->m;
  if (staged > room || results / rounds > room) return std::nullopt;
  return MatrixPlan{*shape, 2 * staged <= room ? 2 : 1, rounds};
}

bool can_run(const Problem& problem, const Tiling& tiling, const Capabilities& capabilities) {
  if (tiling.threads(capabilities) > capabilities.max_threads) return false;
  if (tiling.algorithm == Algorithm::Cooperative) {
    return plan_matrices(problem, tiling, capabilities).has_value();
  }
  const int sums =
      std::max((tiling.m + tiling.n + 8) * tiling.k, (tiling.slices - 1) * tiling.m * tiling.n);
  return sums * size_of(widened(problem.dtype)) <= capabilities.shared_bytes;
}

}  // namespace pumice::kernels
