// What is known of a driver that Vulkan does not tell. No other file asks who made a GPU.
#pragma once

#include <cstdint>

namespace pumice::gpu {

class Device;

// The defaults serve a driver that the table does not list.
struct Quirks {
  // Its cache serves only reads of images, so plans read images unless PUMICE_STORAGE says not to.
  bool prefers_images = false;
  // Its cooperative matrices are used without first being timed against plain arithmetic.
  bool trusts_matrices = false;
  // It may silently end a thread's loops early, so kernels check: see graph/loop_guard.h.
  bool may_cut_loops = false;
};

// For a VkDriverId, and that driver's own number for its release.
Quirks quirks_of(std::uint32_t driver, std::uint32_t version);
const Quirks& quirks_of(const Device& device);

}  // namespace pumice::gpu
