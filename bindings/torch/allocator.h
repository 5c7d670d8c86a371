// PyTorch's allocators for the device, and for pinned memory on the host.
#pragma once

#include <c10/core/Allocator.h>

#include "gpu/buffer.h"

namespace pumice::aten {

c10::Allocator& device_allocator();

// The pointer's value is the device address. It is null if `bytes` is 0.
c10::DataPtr allocate_bytes(int device, std::size_t bytes);

// The same, for memory that the runtime has allocated.
c10::DataPtr adopt_buffer(int device, gpu::BufferPtr buffer);

// The buffer that `data` points into, or null for a null pointer.
gpu::Buffer* find_buffer(const c10::DataPtr& data);

// Whether PyTorch has ever allocated on this device.
bool has_allocated(int device);

// The stream stages every transfer itself, so this is ordinary memory that answers `is_pinned`.
c10::Allocator& pinned_allocator();
bool is_pinned(const void* data);

}  // namespace pumice::aten
