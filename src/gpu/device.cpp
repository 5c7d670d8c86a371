#include "gpu/device.h"

#include <atomic>
#include <mutex>
#include <tuple>

#include "base/error.h"
#include "gpu/allocator.h"
#include "gpu/context.h"
#include "gpu/exit.h"
#include "gpu/fork.h"
#include "gpu/instance.h"
#include "gpu/matrix_layout.h"
#include "gpu/pipelines.h"
#include "gpu/queue.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

MemorySource memory_source(Context& context, Submitter& submitter, std::uint64_t capacity) {
  const Traits& traits = context.traits;
  const std::uint64_t largest = traits.sparse_binding ? capacity : traits.largest_allocation;
  return {.allocate = [&](std::uint64_t bytes) { return allocate_device_memory(context, bytes); },
          .wait_for_gpu = [&] { submitter.wait_for_all(); },
          .capacity = capacity,
          .largest_segment = largest / kBufferAlignment * kBufferAlignment};
}

}  // namespace

const std::vector<DeviceInfo>& devices() { return instance().devices; }

struct Device::Parts {
  int index;
  Context context{instance().physical_devices[index]};
  Pipelines pipelines{context};
  Queue queue{context};
  Submitter submitter{context, queue};
  Stream stream{context, pipelines, submitter};
  Allocator allocator{memory_source(context, submitter, devices()[index].memory_bytes)};

  // The GPU must be done with the other parts before they go.
  ~Parts() {
    submitter.stop();
    if (!context.is_lost()) std::ignore = context.device.waitIdle();
  }
};

Device& Device::get(int index) {
  check_not_forked();
  check(!devices().empty(), Fault::Device, "{}", instance().problem);
  check(index >= 0 && index < std::ssize(devices()), Fault::Device,
        "there is no Vulkan device {}: the indices run from 0 to {}", index, devices().size() - 1);
  // Never destroyed, since threads and static destructors may still use a device at exit.
  static auto* const opened = new std::vector<std::atomic<Device*>>(devices().size());
  std::atomic<Device*>& device = (*opened)[index];
  if (device == nullptr) {
    static std::mutex opening;
    const std::scoped_lock lock(opening);
    if (device == nullptr) device = new Device(index);
  }
  return *device;
}

Device::Device(int index) : parts_(new Parts{index}) {
  parts_->context.submitter = &parts_->submitter;
  parts_->context.pipelines = &parts_->pipelines;
  parts_->context.empty_cache = [this] { empty_cache(); };
  parts_->context.capabilities.quad_matrices = has_quad_matrices(*this);
  // The user's memory statistics start from nothing.
  empty_cache();
  reset_peak_memory_stats();
  finish_at_exit(parts_->submitter);
}

Device::~Device() = default;

int Device::index() const { return parts_->index; }

const Capabilities& Device::capabilities() const { return parts_->context.capabilities; }

Stream& Device::stream() { return parts_->stream; }

BufferPtr Device::allocate(std::uint64_t bytes) {
  check_not_forked();
  return parts_->allocator.allocate(bytes);
}

void Device::empty_cache() {
  check_not_forked();
  parts_->allocator.empty_cache();
}

MemoryStats Device::memory_stats() const { return parts_->allocator.stats(); }

void Device::reset_peak_memory_stats() { parts_->allocator.reset_peaks(); }

bool Device::has_pipeline(std::uint64_t key) { return parts_->pipelines.has(key); }

const Context& Device::context() const { return parts_->context; }

const Pipeline& Device::pipeline(std::uint64_t key, const std::function<ShaderSource()>& source) {
  check_not_forked();
  return parts_->pipelines.get(key, source);
}

}  // namespace pumice::gpu
