#include "gpu/allocator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "gpu/fork.h"

namespace pumice::gpu {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kLargestSmallBuffer = kMiB;
constexpr std::uint64_t kSmallSegment = 4 * kMiB;
constexpr std::uint64_t kLargeSegment = 32 * kMiB;
// The cache may always hold this much that no buffer uses.
constexpr std::uint64_t kFreeAllowance = 256 * kMiB;

std::uint64_t align_up(std::uint64_t bytes, std::uint64_t power_of_two) {
  return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}

// Up to a sixteenth is spare, so that a tensor which grows slowly keeps fitting.
std::uint64_t segment_size(std::uint64_t extent) {
  if (extent <= kLargestSmallBuffer) return kSmallSegment;
  if (extent <= kLargeSegment / 4) return kLargeSegment;
  return align_up(extent, std::max(2 * kMiB, std::bit_floor(extent) / 16));
}

std::string readable(std::uint64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / kMiB;
  return mebibytes < 1024 ? fmt::format("{:.2f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace

void release(Buffer* buffer) {
  // In a child, the mutex may be held by a thread that was left behind.
  if (buffer == nullptr || is_forked()) return;
  auto* block = static_cast<Allocator::Block*>(buffer);
  Allocator& allocator = *block->segment->allocator;
  const std::scoped_lock lock(allocator.mutex_);
  allocator.put_back(block);
}

Allocator::~Allocator() { remove_empty_segments(); }

BufferPtr Allocator::allocate(std::uint64_t bytes) {
  if (bytes > source_.capacity) fail_for_room(bytes);
  const std::uint64_t extent = align_up(std::max<std::uint64_t>(bytes, 1), kBufferAlignment);
  Pool& pool = extent <= kLargestSmallBuffer ? small_ : large_;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto fit = pool.lower_bound({extent, 0}); fit != pool.end()) {
      Block& block = *fit;
      pool.erase(fit);
      return cut(block, extent, bytes);
    }
  }
  std::unique_ptr<Memory> memory = request_segment(extent);
  if (!memory) fail_for_room(bytes);
  const std::scoped_lock lock(mutex_);
  ++stats_.driver_allocations;
  return cut(add_segment(pool, std::move(memory)), extent, bytes);
}

void Allocator::empty_cache() {
  std::unique_lock lock(mutex_);
  const auto segments = remove_empty_segments();
  if (segments.empty()) return;
  lock.unlock();
  try {
    source_.wait_for_gpu();
  } catch (...) {
    // Queued work may still use them.
    lock.lock();
    for (const auto& segment : segments) {
      segment->pool->insert(add_segment(*segment->pool, std::move(segment->memory)));
    }
    throw;
  }
}

MemoryStats Allocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::reset_peaks() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_allocated = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

const Memory& Allocator::memory_of(const Buffer& buffer) {
  return *static_cast<const Block&>(buffer).segment->memory;
}

std::unique_ptr<Memory> Allocator::request_segment(std::uint64_t extent) {
  check(extent <= source_.largest_segment, Fault::OutOfMemory,
        "out of memory: tried to allocate {}, but one buffer on this GPU holds at most {}",
        readable(extent), readable(source_.largest_segment));
  if (extent > kLargestSmallBuffer && holds_too_much()) empty_cache();
  auto memory = source_.allocate(std::min(segment_size(extent), source_.largest_segment));
  if (memory) return memory;
  empty_cache();
  return source_.allocate(extent);
}

// Asked when no free range is large enough. Sizes that keep growing would otherwise leave a trail
// of segments that nothing fits. Larger ones replace those given back, so a loop soon settles.
bool Allocator::holds_too_much() const {
  const std::scoped_lock lock(mutex_);
  std::uint64_t empty = 0;
  for (const Block& block : large_) empty += block.fills_segment() ? block.extent : 0;
  return empty > std::max(kFreeAllowance, stats_.allocated / 2);
}

void Allocator::fail_for_room(std::uint64_t bytes) const {
  const MemoryStats now = stats();
  fail(Fault::OutOfMemory,
       "out of memory: tried to allocate {} on a GPU with {}, of which this process has {} in use "
       "and {} reserved",
       readable(bytes), readable(source_.capacity), readable(now.allocated),
       readable(now.reserved));
}

Allocator::Block& Allocator::add_segment(Pool& pool, std::unique_ptr<Memory> memory) {
  check(memory->address % kBufferAlignment == 0, Fault::Device,
        "the driver placed a buffer at {:#x}, not at a multiple of {}", memory->address,
        kBufferAlignment);
  stats_.reserved += memory->size;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);

  auto* block = new Block;
  block->address = memory->address;
  block->extent = memory->size;
  block->segment = new Segment{this, &pool, std::move(memory)};
  return *block;
}

BufferPtr Allocator::cut(Block& block, std::uint64_t extent, std::uint64_t bytes) {
  if (block.extent > extent) {
    auto* rest = new Block;
    rest->address = block.address + extent;
    rest->extent = std::exchange(block.extent, extent) - extent;
    rest->segment = block.segment;
    rest->before = &block;
    rest->after = std::exchange(block.after, rest);
    if (rest->after != nullptr) rest->after->before = rest;
    block.segment->pool->insert(*rest);
  }
  block.size = bytes;
  block.stamp = 0;
  stats_.allocated += extent;
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  return BufferPtr(&block);
}

void Allocator::put_back(Block* block) {
  stats_.allocated -= block->extent;
  Pool& pool = *block->segment->pool;
  const auto take_if_free = [&](Block* neighbour) {
    if (neighbour == nullptr || !neighbour->is_linked()) return false;
    pool.erase(pool.iterator_to(*neighbour));
    return true;
  };
  const auto absorb_next = [](Block* first) {
    const std::unique_ptr<Block> second(first->after);
    first->extent += second->extent;
    first->after = second->after;
    if (first->after != nullptr) first->after->before = first;
  };
  if (take_if_free(block->after)) absorb_next(block);
  if (take_if_free(block->before)) {
    block = block->before;
    absorb_next(block);
  }
  pool.insert(*block);
}

std::vector<std::unique_ptr<Allocator::Segment>> Allocator::remove_empty_segments() {
  std::vector<std::unique_ptr<Segment>> segments;
  for (Pool* pool : {&small_, &large_}) {
    for (auto block = pool->begin(); block != pool->end();) {
      if (!block->fills_segment()) {
        ++block;
        continue;
      }
      stats_.reserved -= block->extent;
      segments.emplace_back(block->segment);
      block = pool->erase_and_dispose(block, std::default_delete<Block>());
    }
  }
  return segments;
}

}  // namespace pumice::gpu
