// An open Vulkan device: the handles that memory, pipelines and the queue are made from.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "gpu/features.h"
#include "gpu/vma.h"

namespace pumice::gpu {

class ImageSet;
class Pipelines;
class Submitter;

// It lasts as long as the process, unless the device fails to open.
struct Context {
  explicit Context(vk::PhysicalDevice physical);
  Context(const Context&) = delete;
  ~Context();

  // As `must`, for the calls that can report a lost device. Later ones may succeed with nothing
  // done, so from then on every one throws.
  void must_run(vk::Result result, const char* action) const;
  void check_not_lost() const {
    if (is_lost_) must(vk::Result::eErrorDeviceLost, "");
  }
  bool is_lost() const { return is_lost_; }

  Capabilities capabilities;
  Traits traits;
  vk::Device device;
  VmaAllocator allocator = nullptr;
  ImageSet* images = nullptr;  // null without Capabilities::image_bytes
  vk::PipelineLayout layout;   // of every pipeline: push constants, and any images

  std::uint32_t queue_family = 0;
  vk::Queue queue;
  std::mutex queue_mutex;

  // The rest of the device, for those who are given only this.
  Submitter* submitter = nullptr;
  Pipelines* pipelines = nullptr;
  std::function<void()> empty_cache;

 private:
  Context() = default;

  mutable std::atomic<bool> is_lost_ = false;
};

}  // namespace pumice::gpu
