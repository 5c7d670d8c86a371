// The device that --device names, and its description.
#pragma once

#include <string>

#include "gpu/device.h"
#include "json_text.h"

namespace pumice::cli {

// `choice` is empty for the best device, an index into gpu::devices(), or part of a name, which
// replaces PUMICE_DEVICE. So it must come before any other use of Vulkan.
gpu::Device& open_device(const std::string& choice);

const gpu::DeviceInfo& info_of(const gpu::Device& device);

json::object to_json(const gpu::Device& device);
// Prints what that gave.
void print_device(const json::object& device);

}  // namespace pumice::cli
