#include "gpu/watchdog.h"

#include <algorithm>

#include "base/shape.h"
#include "gpu/context.h"
#include "gpu/device.h"

namespace pumice::gpu {
namespace {

// The least that Vulkan allows along an axis of the grid.
constexpr std::int64_t kGridLimit = 65535;

}  // namespace

std::uint64_t default_submission_work(int cores, bool is_software) {
  // It has no watchdog, but Ctrl-C and exit wait for the submissions in flight.
  if (is_software) return 64 << 20;
  // This takes 0.14 s at a hundredth of an H100's speed. A GPU with more cores has quicker ones
  // too, and would stand partly idle at the end of each small row.
  constexpr std::uint64_t kWeakWork = std::uint64_t{4} << 30;
  constexpr int kWeakCores = 16;
  const std::uint64_t counted = std::clamp(cores, kWeakCores, 128);
  return kWeakWork / kWeakCores / kWeakCores * counted * counted;
}

std::uint64_t submission_work(const Device& device) {
  return device.context().traits.submission_work;
}

std::vector<Slice> cut_into_rows(const std::array<std::uint32_t, 3>& grid, std::uint64_t work,
                                 std::uint64_t most_work, int cores) {
  const std::int64_t workgroups = std::int64_t{grid[0]} * grid[1];
  const std::int64_t fitting = workgroups / ceil_div(std::max(work, most_work), most_work);
  const std::int64_t narrowest = std::max<std::int64_t>(cores, ceil_div(workgroups, kGridLimit));
  const std::int64_t rows =
      ceil_div(workgroups, std::min(std::max(fitting, narrowest), kGridLimit));
  const auto width = static_cast<std::uint32_t>(ceil_div(workgroups, rows));
  std::vector<Slice> slices;
  slices.reserve(rows);
  for (std::uint32_t row = 0; row < rows; ++row) slices.push_back({{width, 1, 1}, row});
  return slices;
}

}  // namespace pumice::gpu
