// The device that --device names.
#pragma once

#include <string>

#include "gpu/device.h"

namespace pumice::cli {

// `choice` is empty for the best device, an index into gpu::devices(), or part of a name, which
// replaces PUMICE_DEVICE. So it must come before any other use of Vulkan.
gpu::Device& open_device(const std::string& choice);

const gpu::DeviceInfo& info_of(const gpu::Device& device);

}  // namespace pumice::cli
