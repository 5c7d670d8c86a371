#include "kernels/matvec/tiling.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/shape.h"
#include "kernels/matvec/matvec.h"

namespace pumice::kernels::matvec {
namespace {

using gpu::Capabilities;

constexpr int kMostSums = 64;    // of a thread
constexpr int kMostFetches = 8;  // of staged rows, which a thread holds in registers

// The least power of two that is `count` or more, between two others.
int power_of_two(std::int64_t count, int least, int most) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, least, most)));
}

int most_threads(const Capabilities& capabilities, int wanted) {
  return std::min(wanted, static_cast<int>(std::bit_floor<unsigned>(capabilities.max_threads)));
}

// Halves the columns of a thread until every core has threads to spare.
void spread_columns(const Problem& problem, const Capabilities& capabilities, Tiling& tiling) {
  constexpr int kThreadsOfCore = 384;
  while (tiling.columns > 1 &&
         tiling.workgroups(problem) * tiling.threads < kThreadsOfCore * capabilities.cores) {
    tiling.columns /= 2;
  }
}

// A team spans K if it can, so that one round of loads is all that a small product takes. Each
// thread has about eight in flight: NVIDIA's compiler gives it no registers for more.
Tiling tile_along(const Problem& problem, const Capabilities& capabilities, int rows) {
  const std::int64_t loads = problem.k / problem.width;
  const bool is_single = problem.width == 1;
  const bool has_nibbles = problem.has_nibbles();
  // Beside 4-bit weights, a row is a lot to load and convert. Several teams then share that work.
  const bool shares_row = has_nibbles && rows == 1;
  Tiling tiling{.threads = most_threads(capabilities, shares_row && problem.k > 4096 ? 512 : 256),
                .rows = rows,
                .depth = problem.width,
                .is_staged = shares_row};
  tiling.slices = power_of_two(is_single ? loads / 4 : loads, 1, shares_row ? 64 : tiling.threads);
  // What a thread does to the rows is shared among its columns.
  const bool is_wide = rows == 1 && !has_nibbles && (problem.computes_rows || problem.width != 8);
  tiling.columns = power_of_two(problem.n, 1, (is_wide ? 8 : 4) / problem.matrices);
  spread_columns(problem, capabilities, tiling);
  // Where arithmetic bounds it, fewer threads with more to do have fewer sums to add afterwards.
  while ((has_nibbles || rows == kFewRows) && tiling.slices > 32 &&
         tiling.workgroups(problem) >= (has_nibbles ? 4 : 3) * capabilities.cores) {
    tiling.slices /= 2;
  }
  const int most_loads = is_single ? 32 : rows > 1 || has_nibbles ? 4 : 8;
  const int most_blocks = std::clamp(most_loads / (tiling.columns * problem.matrices), 1, 4);
  tiling.blocks = power_of_two(ceil_div(loads, tiling.slices), 1, most_blocks);
  return tiling;
}

// Teams side by side read a run of each line of the matrix. Long runs suit memory best, but they
// shrink as far as one sector to give every core some work without a second launch.
Tiling tile_across(const Problem& problem, const Capabilities& capabilities, int rows) {
  const bool is_single = problem.width == 1;
  Tiling tiling{.threads = most_threads(capabilities, is_single ? 256 : 512),
                .rows = rows,
                .columns = problem.width,
                .depth = problem.k % 4 == 0 ? 4 : 1};
  tiling.slices = power_of_two(problem.k / 8, 1, tiling.threads / 32);
  const int fewest_teams = is_single ? 16 : 2;
  const int enough = is_single ? capabilities.cores : capabilities.cores / 2;
  while (tiling.teams() > 1 && 4 * tiling.slices < problem.k &&
         (problem.n <= tiling.teams() / 2 * tiling.columns ||
          (tiling.teams() > fewest_teams && tiling.workgroups(problem) < enough))) {
    tiling.slices *= 2;
  }
  tiling.blocks = power_of_two(ceil_div(problem.k, tiling.slices * tiling.depth), 1,
                               tiling.depth == 1 ? 8
                               : rows == 1       ? 4
                                                 : 2);
  return tiling;
}

// Drops the teams that would have no columns, and then whatever the device has no room for.
void shrink(const Problem& problem, const Capabilities& capabilities, Tiling& tiling) {
  while (tiling.threads > std::max({tiling.slices, capabilities.subgroup_size, 64}) &&
         problem.n <= tiling.teams() / 2 * tiling.columns) {
    tiling.threads /= 2;
  }
  while (problem.matrices * tiling.rows * tiling.columns > kMostSums) tiling.rows /= 2;
  while (tiling.shared_bytes(problem, capabilities) > capabilities.shared_bytes) {
    if (tiling.threads > gpu::Capabilities().max_threads) {
      tiling.threads /= 2;
      tiling.slices = std::max(tiling.slices / 2, 1);
    } else {
      (problem.along_k && tiling.columns > tiling.rows ? tiling.columns : tiling.rows) /= 2;
    }
  }
}

// Splitting K takes a second launch, which only a long K repays.
void split(const Problem& problem, const Capabilities& capabilities, Tiling& tiling) {
  constexpr int kLeastSteps = 4;
  const std::int64_t workgroups = tiling.workgroups(problem);
  const std::int64_t steps = ceil_div(problem.k, tiling.step());
  const bool is_idle = 2 * workgroups <= capabilities.cores && steps * tiling.rows > kLeastSteps;
  const std::int64_t parts =
      std::min(4 * capabilities.cores / workgroups, is_idle ? steps : steps / kLeastSteps);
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
  return in_halves || (problem.k % 8 == 0 && problem.k > 4 * threads) ? 8 : 4;
}

std::int64_t Tiling::staged_fetches(const Problem& problem) const {
  return ceil_div(problem.k, std::int64_t{threads} * staged_width(problem));
}

std::int64_t Tiling::shared_bytes(const Problem& problem, const Capabilities& capabilities) const {
  const int sums = threads / joined(problem, capabilities) * problem.matrices * columns;
  std::int64_t bytes = std::int64_t{sums} * problem.sum_bytes;
  if (is_staged) {
    const std::int64_t elements = threads * staged_fetches(problem) * staged_width(problem);
    // With padding, and a word for each thread's part of a sum.
    bytes += (in_halves ? 2 * elements + elements / 8 : 4 * elements) + 4 * (depth + 4 + threads);
  }
  return bytes * rows;
}

Tiling choose_tiling(const Problem& problem, const Capabilities& capabilities) {
  Tiling tiling = (problem.along_k ? tile_along : tile_across)(
      problem, capabilities, power_of_two(problem.m, 1, kFewRows));
  const bool shares_row = std::exchange(tiling.is_staged, false);
  shrink(problem, capabilities, tiling);
  split(problem, capabilities, tiling);
  tiling.is_staged = (problem.computes_rows || shares_row) && problem.k % 4 == 0;
  tiling.in_halves = problem.has_nibbles() && problem.row_bytes == 2 && capabilities.float16 &&
                     capabilities.subgroups && capabilities.subgroup_size >= 4;
  tiling.is_staged &= tiling.rows * tiling.staged_fetches(problem) <= kMostFetches &&
                      tiling.shared_bytes(problem, capabilities) <= capabilities.shared_bytes;
  tiling.in_halves &= tiling.is_staged;
  return tiling;
}

}  // namespace pumice::kernels::matvec
