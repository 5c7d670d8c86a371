// Where a buffer's bytes are found when kernels read them as texels. See images.h.
#pragma once

#include <cstdint>

#include "gpu/device.h"

namespace pumice::gpu {

// For kernels/images.glsl: an offset in bytes in the low word, and an image in the high one. That
// image reaches at least Capabilities::image_bytes further, or to the end of the buffer. Its texels
// hold four elements of 2 or 4 bytes.
std::uint64_t image_address(const Device& device, const Span& span, int element_bytes);

}  // namespace pumice::gpu
