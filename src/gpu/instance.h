// The process's connection to Vulkan, and the devices chosen through it.
#pragma once

#include <string>
#include <vector>

#include "gpu/device.h"
#include "gpu/vulkan.h"

namespace pumice::gpu {

struct Instance {
  vk::Instance handle;
  std::vector<vk::PhysicalDevice> physical_devices;
  std::vector<DeviceInfo> devices;  // in the same order
  std::string problem;              // why there are none
};

// Starts Vulkan on the first call. It is never shut down: drivers crash if that happens at exit.
const Instance& instance();

}  // namespace pumice::gpu
