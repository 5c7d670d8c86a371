// Memory straight from the driver, which is slow to get and to give back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace pumice::gpu {

struct Context;

// A Vulkan buffer and the memory behind it. The GPU must be done with it before it is destroyed.
struct Memory {
  virtual ~Memory() = default;

  std::uint64_t handle = 0;  // the VkBuffer
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::byte* mapped = nullptr;    // coherent, if not null
  bool is_cached = false;         // so that the host reads it quickly
  std::uint32_t first_image = 0;  // in the ImageSet
};

// Returns null if the driver or the memory budget has no room.
std::unique_ptr<Memory> allocate_device_memory(Context& context, std::uint64_t bytes);

// Who should find mapped memory fast to read. Both sides can write it.
enum class Reader : std::uint8_t { Host, Device };

// Throws Fault::OutOfMemory.
std::unique_ptr<Memory> allocate_mapped_memory(Context& context, std::uint64_t bytes,
                                               Reader reader);

}  // namespace pumice::gpu
