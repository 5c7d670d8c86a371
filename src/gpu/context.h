// An open Vulkan device: the handles that memory, pipelines and the queue are made from.
#pragma once

#include <mutex>

#include "gpu/features.h"
#include "gpu/vma.h"

namespace pumice::gpu {

class ImageSet;
class Submitter;

// It lasts as long as the process, and so does what is made from it, apart from memory.
struct Context {
  explicit Context(vk::PhysicalDevice physical);

  Capabilities capabilities;
  Traits traits;
  vk::Device device;
  VmaAllocator allocator = nullptr;
  ImageSet* images = nullptr;  // null without Capabilities::image_bytes
  vk::PipelineLayout layout;   // of every pipeline: push constants, and any images

  std::uint32_t queue_family;
  vk::Queue queue;
  std::mutex queue_mutex;
  Submitter* submitter = nullptr;  // which feeds the queue
};

}  // namespace pumice::gpu
