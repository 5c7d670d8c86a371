#include "allocator.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <bitset>
#include <boost/intrusive/list.hpp>
#include <limits>
#include <mutex>
#include <unordered_set>

#include "device.h"
#include "errors.h"
#include "gpu/fork.h"

namespace pumice::aten {
namespace {

// The context of a DataPtr.
struct Allocation : boost::intrusive::list_base_hook<> {
  gpu::BufferPtr buffer;
  int device;
};

// `sign` is -1 for an allocation that is about to be freed.
void tell_profiler(const Allocation& allocation, int sign) {
  if (!c10::memoryProfilingEnabled()) return;
  const gpu::Buffer& buffer = *allocation.buffer;
  const gpu::MemoryStats memory = open_device(allocation.device).memory_stats();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows it
  c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(buffer.address),
                                   sign * static_cast<std::int64_t>(buffer.size),
                                   memory.allocated - (sign < 0 ? buffer.size : 0), memory.reserved,
                                   torch_device(allocation.device));
}

using DeviceSet = std::bitset<std::numeric_limits<c10::DeviceIndex>::max() + 1>;

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  static DeviceAllocator& get() {
    static auto* const allocator = new DeviceAllocator;  // tensors outlive static destructors
    return *allocator;
  }

  c10::DataPtr allocate_on(int index, std::size_t bytes) {
    gpu::Device& device = open_device(index);
    return adopt(index,
                 bytes > 0 ? translate_errors([&] { return device.allocate(bytes); }) : nullptr);
  }

  c10::DataPtr adopt(int index, gpu::BufferPtr buffer) {
    if (!buffer) return {nullptr, torch_device(index)};
    auto* allocation = new Allocation{{}, std::move(buffer), index};
    tell_profiler(*allocation, 1);
    const std::scoped_lock lock(mutex_);
    live_.push_back(*allocation);
    used_[index] = true;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows it
    auto* address = reinterpret_cast<void*>(allocation->buffer->address);
    return {address, allocation, &free, torch_device(index)};
  }

  gpu::Buffer* find(const c10::DataPtr& data) {
    if (auto* own = data.cast_context<Allocation>(&free)) [[likely]] {
      return own->buffer.get();
    }
    if (!data) return nullptr;
    // A slice of a storage borrows its parent's memory, under a context that we cannot read.
    const auto address = reinterpret_cast<std::uint64_t>(data.get());
    const std::scoped_lock lock(mutex_);
    for (const Allocation& allocation : live_) {
      gpu::Buffer* buffer = allocation.buffer.get();
      const bool inside = address - buffer->address < buffer->size;
      if (inside && allocation.device == data.device().index()) return buffer;
    }
    TORCH_CHECK(false, "the address ", data.get(), " is not in the memory of ", data.device());
  }

  DeviceSet used() {
    const std::scoped_lock lock(mutex_);
    return used_;
  }

  c10::DataPtr allocate(std::size_t bytes) override { return allocate_on(current_device(), bytes); }

  void copy_data(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "the vulkan device has no copy-on-write storage");
  }

  bool initialized() override { return used().any(); }

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    const DeviceSet devices = used();
    for (int index = 0; index < std::ssize(devices); ++index) {
      if (devices[index]) translate_errors([&] { open_device(index).empty_cache(); });
    }
  }

  // With one stream, freed memory is always safe to reuse.
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    const gpu::MemoryStats memory = open_device(device).memory_stats();
    const auto total = [](std::uint64_t current, std::uint64_t peak) {
      return c10::CachingAllocator::StatArray{{{.current = static_cast<std::int64_t>(current),
                                                .peak = static_cast<std::int64_t>(peak)}}};
    };
    return {.allocated_bytes = total(memory.allocated, memory.peak_allocated),
            .reserved_bytes = total(memory.reserved, memory.peak_reserved),
            .active_bytes = total(memory.allocated, memory.peak_allocated),
            .num_device_alloc = static_cast<std::int64_t>(memory.driver_allocations)};
  }

  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}

  void resetPeakStats(c10::DeviceIndex device) override {
    open_device(device).reset_peak_memory_stats();
  }

  // Free and total bytes. What other processes hold counts as free.
  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex index) override {
    const gpu::Device& device = open_device(index);
    const std::uint64_t total = gpu::devices()[device.index()].memory_bytes;
    return {total - std::min(total, device.memory_stats().reserved), total};
  }

 private:
  static void free(void* context) {
    // In a child, the mutex may be held by a thread that was left behind.
    if (gpu::is_forked()) return;
    const std::unique_ptr<Allocation> allocation(static_cast<Allocation*>(context));
    tell_profiler(*allocation, -1);
    DeviceAllocator& self = get();
    const std::scoped_lock lock(self.mutex_);
    self.live_.erase(self.live_.iterator_to(*allocation));
  }

  std::mutex mutex_;
  boost::intrusive::list<Allocation> live_;
  DeviceSet used_;
};

class PinnedAllocator final : public c10::Allocator {
 public:
  static PinnedAllocator& get() {
    static auto* const allocator = new PinnedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(mutex_);
    if (data != nullptr) live_.insert(data);
    return {data, data, &free, c10::DeviceType::CPU};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool owns(const void* data) {
    const std::scoped_lock lock(mutex_);
    return live_.contains(data);
  }

 private:
  static void free(void* data) {
    const std::scoped_lock lock(get().mutex_);
    get().live_.erase(data);
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::unordered_set<const void*> live_;
};

}  // namespace

c10::Allocator& device_allocator() { return DeviceAllocator::get(); }

c10::DataPtr allocate_bytes(int device, std::size_t bytes) {
  return DeviceAllocator::get().allocate_on(device, bytes);
}

c10::DataPtr adopt_buffer(int device, gpu::BufferPtr buffer) {
  return DeviceAllocator::get().adopt(device, std::move(buffer));
}

gpu::Buffer* find_buffer(const c10::DataPtr& data) { return DeviceAllocator::get().find(data); }

bool has_allocated(int device) { return DeviceAllocator::get().used()[resolve_device(device)]; }

c10::Allocator& pinned_allocator() { return PinnedAllocator::get(); }

bool is_pinned(const void* data) { return PinnedAllocator::get().owns(data); }

}  // namespace pumice::aten
