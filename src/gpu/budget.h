// How much more of a device's memory this process may take.
#pragma once

#include <cstdint>

#include "gpu/device.h"

namespace pumice::gpu {

// As far as the driver tells, it leaves out what other processes hold. The cache counts as free.
std::uint64_t free_bytes(const Device& device);

}  // namespace pumice::gpu
