#include "kernels/matmul/choice.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace pumice::kernels {
namespace {

using gpu::Capabilities;
using enum Algorithm;

// Few, since each is another shader. The columns are: m, n, k; workers along m, n and k; and then
// the direct factors, the steps ahead and the steps unrolled.
constexpr auto kRegisterTilings = std::to_array<Tiling>({
    {Registers, 128, 128, 16, 16, 16, 1},
    {Registers, 64, 64, 16, 8, 16, 1},
    {Registers, 32, 32, 64, 8, 8, 4},
    {Registers, 32, 32, 16, 8, 8, 2},
});

constexpr auto kCooperativeTilings = std::to_array<Tiling>({
    {Cooperative, 64, 256, 64, 1, 4, 1, {false, true}, 1, 2},
    {Cooperative, 256, 64, 64, 4, 1, 1, {true, false}, 1, 2},
    {Cooperative, 64, 64, 32, 2, 2, 1, {true, true}, 2, 2},
    {Cooperative, 64, 64, 64, 2, 2, 2, {true, true}, 2, 2},
    {Cooperative, 32, 32, 32, 2, 2, 1, {true, true}, 2, 2},
    {Cooperative, 32, 32, 256, 1, 1, 8, {true, true}, 3, 3},
    {Cooperative, 16, 32, 128, 1, 1, 4, {true, true}, 2, 2},
    {Cooperative, 16, 32, 256, 1, 1, 8, {true, true}, 2, 2},
    {Cooperative, 128, 128, 32, 2, 2, 1},
    {Cooperative, 64, 64, 64, 2, 2, 2},
    {Cooperative, 64, 64, 32, 4, 2, 1},
    {Cooperative, 32, 32, 256, 1, 1, 8},
    {Cooperative, 32, 32, 128, 1, 1, 4},
});

// For subgroups too narrow to hold any of the above.
constexpr auto kNarrowTilings = std::to_array<Tiling>({
    {Cooperative, 64, 64, 16, 4, 4, 1},
    {Cooperative, 32, 32, 32, 2, 2, 2},
});

std::int64_t tile_count(const Problem& problem, const Tiling& tiling) {
  return problem.batch * ceil_div(problem.m, tiling.m) * ceil_div(problem.n, tiling.n);
}

// Adds a tiling, and its splits of K for as long as cores would idle without them.
void add_splits(const Problem& problem, Tiling tiling, int cores, std::vector<Tiling>& tilings) {
  tilings.push_back(tiling);
  const std::int64_t most =
      std::min(4 * cores / tile_count(problem, tiling), problem.k / tiling.k / 2);
  for (int parts = 2; parts <= most; parts += ceil_div(parts, 4)) {
    tiling.parts = parts;
    // Parts are whole steps, which may leave the last ones empty.
    tiling.parts = static_cast<int>(ceil_div(problem.k, tiling.part_depth(problem.k)));
    if (tiling.parts != tilings.back().parts) tilings.push_back(tiling);
  }
}

// A core: latencies in clock cycles, and what it does in one cycle. Fitted to times on an H100.
constexpr double kLoadLatency = 850;
constexpr double kBarrierLatency = 140;
constexpr double kLaunchLatency = 5500;
constexpr double kLoadedBytes = 50;
constexpr double kStoredBytes = 9;
constexpr double kSharedBytes = 128;
constexpr double kMatrixProducts = 2400;
constexpr double kScalarProducts = 128;
constexpr int kRegisters = 65536;

// The workgroups that a core's registers hold at once.
std::int64_t resident_workgroups(const Problem& problem, const Tiling& tiling, int threads) {
  const int sums = tiling.m * tiling.n * tiling.slices * size_of(widened(problem.dtype));
  const int fetched = (tiling.m + tiling.n) * tiling.k * tiling.ahead * size_of(problem.dtype);
  return std::max(1, kRegisters / ((sums + fetched) / 4 + 40 * threads));
}

// How long a step of one workgroup keeps its core busy.
double step_time(const Problem& problem, const Tiling& tiling) {
  const bool has_matrices = tiling.algorithm == Cooperative;
  double memory = 0;
  for (int side = 0; side < 2; ++side) {
    const Fetch& fetch = problem.fetches[side];
    const double elements = (side == 0 ? tiling.m : tiling.n) * tiling.k;
    const int readers = side == 0 ? tiling.workers_n : tiling.workers_m;
    const bool is_packed = fetch.whole && fetch.along_k == fetch.threads_along_k;
    const double loading = elements * (is_packed ? size_of(problem.dtype) : 8) / kLoadedBytes;
    if (tiling.direct[side]) {
      memory += loading * (1 + readers) / 2;
    } else {
      memory +=
          loading + elements * (has_matrices ? 2 * (1 + readers) : 4 * readers) / kSharedBytes;
    }
  }
  const double products = static_cast<double>(tiling.m) * tiling.n * tiling.k;
  return std::hypot(memory, products / (has_matrices ? kMatrixProducts : kScalarProducts));
}

}  // namespace

std::vector<Tiling> candidate_tilings(const Problem& problem, const Capabilities& capabilities) {
  std::vector<Tiling> tilings;
  const auto offer = [&](std::span<const Tiling> table) {
    for (const Tiling& tiling : table) {
      if (can_run(problem, tiling, capabilities)) {
        add_splits(problem, tiling, capabilities.cores, tilings);
      }
    }
  };
  offer(kCooperativeTilings);
  if (tilings.empty()) offer(kNarrowTilings);
  if (tilings.empty()) offer(kRegisterTilings);
  return tilings;
}

double estimated_time(const Problem& problem, const Tiling& tiling,
                      const Capabilities& capabilities) {
  const std::int64_t workgroups = tile_count(problem, tiling) * tiling.parts;
  const std::int64_t per_core = ceil_div(workgroups, capabilities.cores);
  const std::int64_t waves =
      ceil_div(per_core, resident_workgroups(problem, tiling, tiling.threads(capabilities)));
  const auto steps = static_cast<double>(tiling.part_depth(problem.k)) / tiling.k;
  const double storing = 4.0 * tiling.m * tiling.n * std::sqrt(tiling.slices) / kStoredBytes;

  const bool is_staged = !tiling.direct[0] || !tiling.direct[1];
  const double waiting = kLoadLatency / tiling.ahead + (is_staged ? kBarrierLatency : 0);
  const double latency = static_cast<double>(waves) * steps * waiting;
  const double busy =
      static_cast<double>(per_core) * (steps * step_time(problem, tiling) + storing);
  const double adding =
      kLaunchLatency + static_cast<double>(per_core) * storing + tiling.parts * kLoadLatency / 8;
  return latency + busy + (tiling.parts > 1 ? adding : 0);
}

Tiling choose_tiling(const Problem& problem, const Capabilities& capabilities) {
  return std::ranges::min(candidate_tilings(problem, capabilities), {}, [&](const Tiling& tiling) {
    return estimated_time(problem, tiling, capabilities);
  });
}

}  // namespace pumice::kernels
