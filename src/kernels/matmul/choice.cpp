#include "kernels/matmul/choice.h"

#include <algorithm>
#include <span>

#include "base/hash.h"
#include "kernels/matmul/cost.h"

namespace pumice::kernels {
namespace {

using gpu::Capabilities;
using enum Algorithm;

// The columns are: m, n, k; workers along m, n and k; and the direct factors.
constexpr auto kRegisterTilings = std::to_array<Tiling>({
    {Registers, 128, 256, 16, 16, 16, 1},
    {Registers, 128, 128, 16, 16, 16, 1},
    {Registers, 64, 128, 16, 8, 16, 1},
    {Registers, 128, 32, 16, 16, 8, 1},
    {Registers, 64, 64, 16, 8, 16, 1},
    {Registers, 16, 64, 32, 4, 16, 2},
    {Registers, 32, 32, 64, 8, 8, 4},
    {Registers, 32, 32, 16, 8, 8, 2},
});

constexpr auto kCooperativeTilings = std::to_array<Tiling>({
    // Subgroups share one factor, and each has its own lines of the other.
    {Cooperative, 96, 128, 64, 1, 4, 1, {false, true}},
    {Cooperative, 64, 128, 64, 1, 4, 1, {false, true}},
    {Cooperative, 64, 128, 128, 1, 4, 2, {false, true}},
    {Cooperative, 32, 128, 64, 1, 4, 1, {false, true}},
    {Cooperative, 256, 64, 32, 4, 1, 1, {true, false}},
    {Cooperative, 128, 96, 64, 4, 1, 1, {true, false}},
    {Cooperative, 128, 64, 64, 4, 1, 1, {true, false}},
    {Cooperative, 64, 32, 128, 4, 1, 2, {true, false}},
    // Subgroups share only the sum over K.
    {Cooperative, 64, 48, 128, 1, 1, 4, {true, true}},
    {Cooperative, 32, 64, 128, 1, 1, 4, {true, true}},
    {Cooperative, 32, 48, 128, 1, 1, 4, {true, true}},
    {Cooperative, 32, 48, 256, 1, 1, 8, {true, true}},
    {Cooperative, 32, 32, 64, 1, 1, 2, {true, true}},
    {Cooperative, 32, 32, 128, 1, 1, 4, {true, true}},
    {Cooperative, 32, 32, 256, 1, 1, 8, {true, true}},
    {Cooperative, 16, 32, 128, 1, 1, 4, {true, true}},
    {Cooperative, 16, 32, 256, 1, 1, 8, {true, true}},
    {Cooperative, 16, 16, 512, 1, 1, 16, {true, true}},
    {Cooperative, 64, 64, 32, 2, 2, 1, {true, true}},
    // For any layout, of factors and of matrices.
    {Cooperative, 128, 128, 32, 2, 2, 1},
    {Cooperative, 128, 64, 64, 2, 2, 1},
    {Cooperative, 64, 64, 64, 2, 2, 1},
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

// Adds a tiling, and its splits of K for as long as cores would idle without them.
void add_splits(const Problem& problem, Tiling tiling, int cores, std::vector<Tiling>& tilings) {
  tilings.push_back(tiling);
  const std::int64_t most = std::min(4 * cores / tiling.tiles(problem), problem.k / tiling.k / 2);
  for (int parts = 2; parts <= most; parts += ceil_div(parts, 3)) {
    tiling.parts = parts;
    // Parts are whole steps, which may leave the last ones empty.
    tiling.parts = static_cast<int>(ceil_div(problem.k, tiling.part_depth(problem.k)));
    if (tiling.parts != tilings.back().parts) tilings.push_back(tiling);
  }
}

// Single loads coalesce only when threads fetch together, and take registers that a direct factor
// needs.
bool fetches_well(const Problem& problem, const Tiling& tiling) {
  return tiling.direct == std::array{false, false} ||
         std::ranges::all_of(problem.fetches, &Fetch::is_packed);
}

}  // namespace

std::vector<Tiling> candidate_tilings(const Problem& problem, const Capabilities& capabilities) {
  std::vector<Tiling> tilings;
  const auto offer = [&](std::span<const Tiling> table) {
    for (const Tiling& tiling : table) {
      if (fetches_well(problem, tiling) && map_tiling(problem, tiling, capabilities)) {
        add_splits(problem, tiling, capabilities.cores, tilings);
      }
    }
  };
  offer(kCooperativeTilings);
  if (tilings.empty()) offer(kNarrowTilings);
  if (tilings.empty()) {
    offer(kRegisterTilings);
    // A split may leave sums that are too long for the tile.
    std::erase_if(tilings, [&](const Tiling& t) { return !map_tiling(problem, t, capabilities); });
  }
  return tilings;
}

Tiling choose_tiling(const Problem& problem, const Capabilities& capabilities) {
  return std::ranges::min(candidate_tilings(problem, capabilities), {}, [&](const Tiling& tiling) {
    return estimated_time(problem, tiling, capabilities);
  });
}

std::vector<Tiling> likeliest_tilings(const Problem& problem, const Capabilities& capabilities) {
  constexpr std::size_t kMostTimed = 16;
  std::vector<Tiling> tilings = candidate_tilings(problem, capabilities);
  std::ranges::sort(tilings, {}, [&](const Tiling& tiling) {
    return estimated_time(problem, tiling, capabilities);
  });
  tilings.resize(std::min(tilings.size(), kMostTimed));
  return tilings;
}

std::uint64_t digest(const Problem& problem, const std::vector<Tiling>& tilings) {
  Hasher hasher;
  hasher << Ints{problem.batch, problem.m, problem.n, problem.k} << problem.dtype
         << problem.stores_chunks << problem.is_quantized;
  for (const Fetch& fetch : problem.fetches) {
    hasher << fetch.along_k << fetch.threads_along_k << fetch.whole;
  }
  for (const Tiling& t : tilings) {
    hasher << Ints{t.m,      t.n,     t.k,         t.workers_m, t.workers_n,
                   t.slices, t.parts, t.direct[0], t.direct[1]};
  }
  return hasher.digest();
}

}  // namespace pumice::kernels
