// The vulkan device as PyTorch sees it: each thread's current device, streams, events and hooks.
#pragma once

#include <c10/core/Device.h>

#include "gpu/device.h"

namespace pumice::aten {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

inline c10::Device torch_device(int index) {
  return {kDeviceType, static_cast<c10::DeviceIndex>(index)};
}

int current_device();

// Counts -1, PyTorch's index for plain "vulkan", as the current device.
inline int resolve_device(int index) { return index < 0 ? current_device() : index; }

// Raises PyTorch's error, with the cause, if there is no such device.
gpu::Device& open_device(int index);

void synchronize(int device);

void register_device();

}  // namespace pumice::aten
