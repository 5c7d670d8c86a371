#include "kernels/matmul/cost.h"

#include <algorithm>
#include <cmath>

namespace pumice::kernels {
namespace {

// A core: latencies in clock cycles, and what it does in one cycle. Fitted to times on an H100.
constexpr double kStagedLatency = 450;
constexpr double kDirectLatency = 230;
constexpr double kSingleLoadLatency = 40;
constexpr double kLaunchLatency = 4000;
constexpr double kLoadedBytes = 90;
constexpr double kSingleLoads = 6;
constexpr double kSharedBytes = 250;
constexpr double kMatrixProducts = 1370;
constexpr double kScalarProducts = 150;
constexpr double kStoredSums = 6;
constexpr double kAddedSums = 3;
constexpr int kRegisters = 65536;

bool has_matrices(const Tiling& tiling) { return tiling.algorithm == Algorithm::Cooperative; }

// The workers that multiply each element of a factor.
int readers(const Tiling& tiling, int side) {
  return side == 0 ? tiling.workers_n : tiling.workers_m;
}

// The workgroups that a core's registers hold at once.
std::int64_t resident_workgroups(const Problem& problem, const Tiling& tiling, int threads) {
  int bytes = tiling.m * tiling.n * tiling.slices * size_of(widened(problem.dtype));
  for (int side = 0; side < 2; ++side) {
    const int copies =
        tiling.direct[side] ? (tiling.is_staged() ? 2 : 3) * readers(tiling, side) : 1;
    bytes += copies * tiling.outer(side) * tiling.k * size_of(problem.dtype);
  }
  return std::max(1, kRegisters / std::min(bytes / 4 + 40 * threads, 256 * threads));
}

// How long a workgroup waits in a step.
double step_latency(const Problem& problem, const Tiling& tiling, int threads) {
  double latency = tiling.is_staged() && has_matrices(tiling) ? kStagedLatency : kDirectLatency;
  for (int side = 0; side < 2; ++side) {
    if (problem.fetches[side].is_packed()) continue;
    latency += kSingleLoadLatency * tiling.outer(side) * tiling.k / threads;
  }
  return latency;
}

// How long a step of one workgroup keeps its core busy.
double step_time(const Problem& problem, const Tiling& tiling) {
  double memory = 0;
  for (int side = 0; side < 2; ++side) {
    const double elements = tiling.outer(side) * tiling.k;
    const double loading = problem.fetches[side].is_packed()
                               ? elements * size_of(problem.dtype) / kLoadedBytes
                               : elements / kSingleLoads;
    const int count = readers(tiling, side);
    const int shared_bytes = has_matrices(tiling) ? 2 * (1 + count) : 4 * count;
    memory += tiling.direct[side] ? loading * count * count
                                  : loading + elements * shared_bytes / kSharedBytes;
  }
  const double products = static_cast<double>(tiling.m) * tiling.n * tiling.k;
  return std::hypot(memory, products / (has_matrices(tiling) ? kMatrixProducts : kScalarProducts));
}

}  // namespace

double estimated_time(const Problem& problem, const Tiling& tiling,
                      const gpu::Capabilities& capabilities) {
  const int threads = tiling.threads(capabilities);
  const std::int64_t per_core = ceil_div(tiling.tiles(problem) * tiling.parts, capabilities.cores);
  const std::int64_t waves = ceil_div(per_core, resident_workgroups(problem, tiling, threads));
  std::int64_t steps = tiling.part_depth(problem.k) / tiling.k;
  if (has_matrices(tiling) && steps > 2) steps = round_up(steps, 2);

  const double sums = tiling.m * tiling.n * (tiling.slices > 1 ? tiling.slices : 0.5);
  const double busy = static_cast<double>(steps) * step_time(problem, tiling) + sums / kStoredSums;
  const double waiting = step_latency(problem, tiling, threads);
  const double adding =
      kLaunchLatency + static_cast<double>(per_core) * tiling.m * tiling.n / kAddedSums;
  return static_cast<double>(per_core) * busy + static_cast<double>(waves * steps) * waiting +
         (tiling.parts > 1 ? adding : 0);
}

}  // namespace pumice::kernels
