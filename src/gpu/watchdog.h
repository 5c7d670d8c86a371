// Keeps each submission short, since drivers reset a GPU that spends seconds on one.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace pumice::gpu {

class Device;

// The most work, as Dispatch counts it, for one submission on a GPU with this many cores.
std::uint64_t default_submission_work(int cores, bool is_software);
std::uint64_t submission_work(const Device& device);

// What one vkCmdDispatch runs: a grid, or one row of a grid that was cut.
struct Slice {
  std::array<std::uint32_t, 3> grid;
  std::uint32_t row = 0;
};

// Folds a flat grid anew into rows that each take `most_work` at most, or as near as rows of
// `cores` workgroups allow. Workgroups keep their row-major positions, and a few more follow them.
std::vector<Slice> cut_into_rows(const std::array<std::uint32_t, 3>& grid, std::uint64_t work,
                                 std::uint64_t most_work, int cores);

}  // namespace pumice::gpu
