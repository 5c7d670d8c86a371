// Finds out which lane holds which element of a cooperative matrix, which Vulkan leaves open.
#pragma once

#include "gpu/device.h"

namespace pumice::gpu {

// Capabilities::quad_matrices. Runs a kernel if the device's shapes make it possible.
bool has_quad_matrices(Device& device);

}  // namespace pumice::gpu
