// The caching allocator. It cuts buffers from large segments of the driver's memory, by best fit,
// and merges them again when they are released.
//
// A released range may be handed out at once: it keeps its address, so the stream orders the new
// owner's work after the old one's. Only giving a segment back has to wait for the GPU.
#pragma once

#include <boost/intrusive/set.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/buffer.h"
#include "gpu/device.h"
#include "gpu/memory.h"

namespace pumice::gpu {

// Where segments come from.
struct MemorySource {
  std::function<std::unique_ptr<Memory>(std::uint64_t bytes)> allocate;  // null if there is no room
  std::function<void()> wait_for_gpu;
  std::uint64_t capacity;
  std::uint64_t largest_segment;
};

class Allocator {
 public:
  explicit Allocator(MemorySource source) : source_(std::move(source)) {}
  ~Allocator();

  BufferPtr allocate(std::uint64_t bytes);
  // Gives back every segment that holds no buffer.
  void empty_cache();

  MemoryStats stats() const;
  void reset_peaks();

  // The segment that an allocator's buffer lies in.
  static const Memory& memory_of(const Buffer& buffer);

 private:
  friend void release(Buffer* buffer);
  struct Segment;

  // A range of a segment. It is linked into a pool while it is free.
  struct Block : Buffer, boost::intrusive::set_base_hook<> {
    std::uint64_t extent = 0;
    Segment* segment = nullptr;
    Block* before = nullptr;
    Block* after = nullptr;

    bool fills_segment() const { return before == nullptr && after == nullptr; }
  };

  struct Fit {
    using type = std::pair<std::uint64_t, std::uint64_t>;
    type operator()(const Block& block) const { return {block.extent, block.address}; }
  };
  using Pool = boost::intrusive::set<Block, boost::intrusive::key_of_value<Fit>>;

  struct Segment {
    Allocator* allocator;
    Pool* pool;
    std::unique_ptr<Memory> memory;
  };

  std::unique_ptr<Memory> request_segment(std::uint64_t extent);
  bool holds_too_much() const;
  [[noreturn]] void fail_for_room(std::uint64_t bytes) const;

  // These need the mutex held.
  Block& add_segment(Pool& pool, std::unique_ptr<Memory> memory);
  BufferPtr cut(Block& block, std::uint64_t extent, std::uint64_t bytes);
  void put_back(Block* block);
  std::vector<std::unique_ptr<Segment>> remove_empty_segments();

  MemorySource source_;
  mutable std::mutex mutex_;
  // Small buffers have segments of their own, so that one which lives long pins no large segment.
  Pool small_;
  Pool large_;
  MemoryStats stats_{};
};

}  // namespace pumice::gpu
