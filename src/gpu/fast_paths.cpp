#include "gpu/fast_paths.h"

#include <fmt/ranges.h>

#include <atomic>
#include <iterator>
#include <ranges>
#include <sstream>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/disk_cache.h"

namespace pumice::gpu {
namespace {

std::atomic<bool> is_trying_all = false;

}  // namespace

std::vector<std::string> fast_paths_of(const Device& device) {
  const Capabilities& can = device.capabilities();
  const std::array<bool, kFastPaths.size()> uses{can.int64,
                                                 can.float64,
                                                 can.float16,
                                                 can.storage8,
                                                 can.storage16,
                                                 can.float_controls,
                                                 can.subgroups,
                                                 !can.cooperative_matrices.empty(),
                                                 can.quad_matrices,
                                                 can.image_bytes > 0,
                                                 device.context().traits.unified_memory};
  std::vector<std::string> names;
  for (const auto& [name, is_used] : std::views::zip(kFastPaths, uses)) {
    if (is_used) names.emplace_back(name);
  }
  return names;
}

std::uint64_t driver_digest(const Device& device) { return device.context().traits.driver_digest; }

std::filesystem::path failed_paths_folder() {
  const std::filesystem::path cache = DiskCache::default_folder();
  return cache.empty() ? cache : cache / "selftest";
}

FastPaths failed_paths(std::uint64_t driver_digest) {
  std::istringstream names(DiskCache(failed_paths_folder()).load(driver_digest).value_or(""));
  return {std::istream_iterator<std::string>(names), std::istream_iterator<std::string>()};
}

bool record_failed_paths(std::uint64_t driver_digest, const FastPaths& paths) {
  if (failed_paths(driver_digest) == paths) return true;
  DiskCache(failed_paths_folder()).store(driver_digest, fmt::format("{}\n", fmt::join(paths, " ")));
  return failed_paths(driver_digest) == paths;
}

void try_every_path() { is_trying_all = true; }

bool tries_every_path() { return is_trying_all; }

}  // namespace pumice::gpu
