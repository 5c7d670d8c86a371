// Images: a second way to read device memory, through the texture cache.
//
// Every allocation is also bound to linear images, whose rows have no gaps. They show the very
// bytes of its buffers, so they need no copies, no barriers of their own and no memory.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "gpu/context.h"

namespace pumice::gpu {

// For Capabilities::image_bytes: a power of two, or 0 if the GPU has no such images.
std::uint64_t most_image_bytes(vk::PhysicalDevice physical);

// Whether the driver lays images out as its buffers need, and in memory that suits both.
bool images_fit_buffers(const Context& context);

// The device's one descriptor set: an array of all its images.
class ImageSet {
 public:
  explicit ImageSet(vk::Device device);

  vk::DescriptorSetLayout layout() const { return *layout_; }
  vk::DescriptorSet handle() const { return set_; }

  // Puts the views in consecutive slots, and returns the first. Throws Fault::OutOfMemory.
  std::uint32_t add(const std::vector<vk::ImageView>& views);
  void remove(std::uint32_t first, std::size_t count);

 private:
  vk::Device device_;
  Owned<vk::DescriptorSetLayout> layout_;
  Owned<vk::DescriptorPool> pool_;
  vk::DescriptorSet set_;
  std::mutex mutex_;
  std::vector<bool> is_taken_;
};

// The images over one allocation. Both steps throw Fault::OutOfMemory.
class MemoryImages {
 public:
  explicit MemoryImages(Context& context) : context_(context) {}
  MemoryImages(const MemoryImages&) = delete;
  ~MemoryImages();

  // Makes the images for a buffer, and returns what memory must be like to serve them all.
  vk::MemoryRequirements create(vk::Buffer buffer, std::uint64_t bytes);
  // Returns Memory::first_image.
  std::uint32_t bind(VmaAllocation allocation);
  // After a failure: whether the queue may still use them.
  bool are_queued() const { return static_cast<bool>(*unfinished_); }

 private:
  void make_readable();

  Context& context_;
  std::vector<vk::Image> images_;
  std::vector<vk::ImageView> views_;
  Owned<vk::CommandPool> unfinished_;  // of the commands that make them readable
  std::uint32_t first_slot_ = 0;
  std::size_t slots_ = 0;
};

}  // namespace pumice::gpu
