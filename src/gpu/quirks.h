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
  // Some releases end a thread's loops early, so the device is probed when it opens.
  bool may_cut_loops = false;
};

// For a VkDriverId.
Quirks quirks_of(std::uint32_t driver);
const Quirks& quirks_of(const Device& device);

}  // namespace pumice::gpu
