// Device memory, as the layers above see it.
#pragma once

#include <cstdint>
#include <memory>

namespace pumice::gpu {

// Every buffer's address and reserved size are multiples of this.
inline constexpr std::uint64_t kBufferAlignment = 256;

// An allocation. The allocator's own record of it derives from this.
struct Buffer {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  // When it was last written, by a counter that only rises. The stream keeps it.
  std::uint64_t stamp = 0;
};

// Returns a buffer to its allocator. Work already on the stream may still use it.
void release(Buffer* buffer);

struct BufferRelease {
  void operator()(Buffer* buffer) const { release(buffer); }
};
using BufferPtr = std::unique_ptr<Buffer, BufferRelease>;

// Some bytes of a buffer.
struct Span {
  Buffer* buffer = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t address() const { return buffer->address + offset; }
};

}  // namespace pumice::gpu
