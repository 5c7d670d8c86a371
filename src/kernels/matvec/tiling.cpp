#include "kernels/matvec/tiling.h"

#include <algorithm>
#include <bit>

#include "base/shape.h"
#include "kernels/matvec/matvec.h"

namespace pumice::kernels::matvec {
namespace {

using gpu::Capabilities;

constexpr int kThreads = 256;
constexpr int kMostSums = 64;    // of a thread
constexpr int kMostFetches = 8;  // of staged rows, which a thread holds in registers

// The least power of two that is `count` or more, between two others.
int power_of_two(std::int64_t count, int least, int most) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, least, most)));
}

bool fills(const Problem& problem, const Tiling& tiling, const Capabilities& capabilities) {
  return tiling.workgroups(problem) >= capabilities.cores;
}

void tile_along(const Problem& problem, const Capabilities& capabilities, Tiling& tiling) {
  const std::int64_t loads = problem.k / problem.width;
  tiling.depth = problem.width;
  tiling.slices = power_of_two(loads / (problem.width == 1 ? 8 : 2), 8, tiling.threads);
  tiling.columns = power_of_two(problem.n, 1, 8 / problem.matrices);
  while (tiling.columns > 1 && !fills(problem, tiling, capabilities)) tiling.columns /= 2;
  tiling.blocks = power_of_two(ceil_div(loads, tiling.slices), 1,
                               problem.width == 1 || tiling.rows == 1 ? 4 : 2);
}

void tile_across(const Problem& problem, const Capabilities& capabilities, Tiling& tiling) {
  tiling.columns = problem.width;
  tiling.depth = problem.k % 4 == 0 ? 4 : 1;
  tiling.slices = power_of_two(problem.k / 8, 1, tiling.threads / 32);
  // Teams side by side read a run of each line, which must not be shorter than a memory sector.
  const int fewest_teams = problem.width == 1 ? 16 : 2;
  while (tiling.teams() > 1 &&
         (problem.n <= tiling.teams() / 2 * tiling.columns ||
          (tiling.teams() > fewest_teams && !fills(problem, tiling, capabilities)))) {
    tiling.slices *= 2;
  }
  tiling.blocks =
      power_of_two(ceil_div(problem.k, tiling.slices * tiling.depth), 1, 8 / tiling.depth);
}

// Splitting K takes a second launch, which only a long K repays.
void split(const Problem& problem, const Capabilities& capabilities, Tiling& tiling) {
  constexpr int kLeastSteps = 4;
  const std::int64_t parts = std::min(4 * capabilities.cores / tiling.workgroups(problem),
                                      problem.k / tiling.step() / kLeastSteps);
  if (parts < 2) return;
  tiling.parts = static_cast<int>(parts);
  tiling.parts = static_cast<int>(ceil_div(problem.k, tiling.part_depth(problem)));
}

}  // namespace

std::int64_t Tiling::row_tiles(const Problem& problem) const { return ceil_div(problem.m, rows); }

std::int64_t Tiling::column_tiles(const Problem& problem) const {
  return ceil_div(problem.n, std::int64_t{teams()} * columns);
}

std::int64_t Tiling::workgroups(const Problem& problem) const {
  return problem.batch * parts * row_tiles(problem) * column_tiles(problem);
}

std::int64_t Tiling::part_depth(const Problem& problem) const {
  return round_up(ceil_div(problem.k, parts), step());
}

int Tiling::joined(const Problem& problem, const Capabilities& capabilities) const {
  if (!capabilities.subgroups || problem.sum_bytes > 4) return 1;
  const int lanes = capabilities.subgroup_size;
  return problem.along_k ? std::min(slices, lanes) : std::max(lanes / teams(), 1);
}

int Tiling::staged_width(const Problem& problem) const {
  return problem.k % 8 == 0 && problem.k > 4 * threads ? 8 : 4;
}

std::int64_t Tiling::staged_fetches(const Problem& problem) const {
  return ceil_div(problem.k, std::int64_t{threads} * staged_width(problem));
}

std::int64_t Tiling::shared_bytes(const Problem& problem, const Capabilities& capabilities) const {
  std::int64_t sums = threads / joined(problem, capabilities) * problem.matrices * columns;
  // A staged row has padding, and a word for each thread's part of a sum.
  if (is_staged)
    sums += threads * (staged_fetches(problem) * staged_width(problem) + 1) + depth + 4;
  return sums * rows * problem.sum_bytes;
}

Tiling choose_tiling(const Problem& problem, const Capabilities& capabilities) {
  Tiling tiling{.threads = power_of_two(capabilities.max_threads / 2 + 1, 1, kThreads),
                .rows = power_of_two(problem.m, 1, kFewRows)};
  (problem.along_k ? tile_along : tile_across)(problem, capabilities, tiling);
  while (tiling.shared_bytes(problem, capabilities) > capabilities.shared_bytes ||
         problem.matrices * tiling.rows * tiling.columns > kMostSums) {
    (problem.along_k && tiling.columns > tiling.rows ? tiling.columns : tiling.rows) /= 2;
  }
  split(problem, capabilities, tiling);
  tiling.is_staged = problem.computes_rows && problem.k % 4 == 0;
  tiling.is_staged &= tiling.rows * tiling.staged_fetches(problem) <= kMostFetches &&
                      tiling.shared_bytes(problem, capabilities) <= capabilities.shared_bytes;
  return tiling;
}

}  // namespace pumice::kernels::matvec
