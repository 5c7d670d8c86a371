#include "kernels/matmul/tiling.h"

#include <algorithm>

namespace pumice::kernels {
namespace {

using gpu::Capabilities;

constexpr std::array<Tiling, 4> kRegisterTilings{{
    {Algorithm::Registers, 128, 128, 16, 16, 16, 1},
    {Algorithm::Registers, 64, 64, 16, 8, 16, 1},
    {Algorithm::Registers, 32, 32, 64, 8, 8, 4},
    {Algorithm::Registers, 32, 32, 16, 8, 8, 2},
}};

Tiling vector_tiling(const Problem& problem, const Capabilities& capabilities) {
  const int vector = vector_length(problem.dtype);
  const int rows = problem.m == 1 ? 1 : 4;
  const int threads = std::min({256, capabilities.max_threads, capabilities.shared_bytes / (rows * 32)});
  const Fetch& fetch = problem.fetches[1];
  const int slices = fetch.threads_along_k ? 32 : threads / (fetch.along_k ? 32 : 8);
  const int workers = threads / slices;
  if (!fetch.along_k) {
    return {Algorithm::Vector, rows, workers * vector, slices * vector, 1, workers, slices};
  }
  return {Algorithm::Vector, rows, workers * 2, slices * vector * 4, 1, workers, slices};
}

bool fits(const Problem& problem, const Tiling& tiling, const Capabilities& capabilities) {
  const int elements = std::max((tiling.m + tiling.n + 8) * tiling.k,
                                (tiling.slices - 1) * tiling.m * tiling.n);
  return tiling.threads(capabilities) <= capabilities.max_threads &&
         elements * size_of(widened(problem.dtype)) <= capabilities.shared_bytes;
}

}  // namespace

int Tiling::threads(const Capabilities& /*capabilities*/) const {
  return workers_m * workers_n * slices;
}

std::vector<Tiling> candidate_tilings(const Problem& problem, const Capabilities& capabilities) {
  std::vector<Tiling> tilings;
  const auto add = [&](Tiling tiling) {
    for (; tiling.parts == 1 || tiling.parts * tiling.k * 2 <= problem.k; tiling.parts *= 2) {
      tilings.push_back(tiling);
      if (tiling.parts >= 2 * capabilities.cores) break;
    }
  };
  if (problem.m <= kFewRows) {
    add(vector_tiling(problem, capabilities));
    return tilings;
  }
  for (const Tiling& tiling : kRegisterTilings) {
    if (fits(problem, tiling, capabilities)) add(tiling);
  }
  return tilings;
}

double estimated_time(const Problem& problem, const Tiling& tiling,
                      const Capabilities& capabilities) {
  const std::int64_t workgroups =
      problem.batch * ceil_div(problem.m, tiling.m) * ceil_div(problem.n, tiling.n) * tiling.parts;
  const auto waves = static_cast<double>(ceil_div(workgroups, capabilities.cores));
  const auto steps = static_cast<double>(tiling.part_depth(problem.k) / tiling.k);
  const double step = tiling.k * (tiling.m * tiling.n / 128.0 + (tiling.m + tiling.n) / 8.0);
  const double adding = 4000.0 + static_cast<double>(workgroups) * tiling.m * tiling.n / 256;
  return steps * std::max(600.0, waves * step) + (tiling.parts > 1 ? adding : 0);
}

Tiling choose_tiling(const Problem& problem, const Capabilities& capabilities) {
  return std::ranges::min(candidate_tilings(problem, capabilities), {}, [&](const Tiling& tiling) {
    return estimated_time(problem, tiling, capabilities);
  });
}

}  // namespace pumice::kernels
