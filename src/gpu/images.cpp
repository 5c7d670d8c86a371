#include "gpu/images.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/shape.h"
#include "gpu/allocator.h"
#include "gpu/image_address.h"

namespace pumice::gpu {
namespace {

// In texels, as in kernels/images.glsl. Every GPU allows this many.
constexpr std::uint32_t kWidth = 4096;
// So that an offset in bytes fits a word.
constexpr std::uint32_t kMostRows = 32768;
// Enough for 256 GiB in segments of the usual size.
constexpr std::uint32_t kSlots = 16384;

// Integers pass every bit on, where a float format may flush subnormals.
struct Texel {
  vk::Format format;
  std::uint64_t bytes;

  constexpr std::uint64_t row_bytes() const { return kWidth * bytes; }
};
constexpr std::array<Texel, 2> kTexels{
    {{vk::Format::eR16G16B16A16Uint, 8}, {vk::Format::eR32G32B32A32Uint, 16}}};

constexpr vk::ImageSubresourceRange kWholeImage{
    .aspectMask = vk::ImageAspectFlagBits::eColor, .levelCount = 1, .layerCount = 1};

// An allocation has an image of each texel at every multiple of Capabilities::image_bytes. They are
// twice that long, so a tensor lies within the last one that starts before it.
struct Window {
  Texel texel;
  std::uint64_t offset;
};

Window window_of(const Context& context, std::size_t image) {
  return {kTexels[image % kTexels.size()],
          image / kTexels.size() * context.capabilities.image_bytes};
}

vk::Image create_image(vk::Device device, const Texel& texel, std::uint64_t bytes) {
  const auto rows = static_cast<std::uint32_t>(ceil_div(bytes, texel.row_bytes()));
  return must(device.createImage({.imageType = vk::ImageType::e2D,
                                  .format = texel.format,
                                  .extent = {kWidth, rows, 1},
                                  .mipLevels = 1,
                                  .arrayLayers = 1,
                                  .tiling = vk::ImageTiling::eLinear,
                                  .usage = vk::ImageUsageFlagBits::eSampled,
                                  .initialLayout = vk::ImageLayout::ePreinitialized}),
              "create an image");
}

vk::DescriptorSetLayout create_set_layout(vk::Device device) {
  // Allocations come and go while work that reads other ones is recorded or running.
  using enum vk::DescriptorBindingFlagBits;
  constexpr auto kBindless = ePartiallyBound | eUpdateAfterBind | eUpdateUnusedWhilePending;
  const vk::DescriptorSetLayoutBindingFlagsCreateInfo flags{.bindingCount = 1,
                                                            .pBindingFlags = &kBindless};
  const vk::DescriptorSetLayoutBinding binding{.descriptorType = vk::DescriptorType::eSampledImage,
                                               .descriptorCount = kSlots,
                                               .stageFlags = vk::ShaderStageFlagBits::eCompute};
  return must(device.createDescriptorSetLayout(
                  {.pNext = &flags,
                   .flags = vk::DescriptorSetLayoutCreateFlagBits::eUpdateAfterBindPool,
                   .bindingCount = 1,
                   .pBindings = &binding}),
              "describe a descriptor set");
}

vk::DescriptorPool create_set_pool(vk::Device device) {
  const vk::DescriptorPoolSize size{vk::DescriptorType::eSampledImage, kSlots};
  return must(
      device.createDescriptorPool({.flags = vk::DescriptorPoolCreateFlagBits::eUpdateAfterBind,
                                   .maxSets = 1,
                                   .poolSizeCount = 1,
                                   .pPoolSizes = &size}),
      "create a descriptor pool");
}

}  // namespace

std::uint64_t most_image_bytes(vk::PhysicalDevice physical) {
  std::uint32_t rows = std::min(physical.getProperties().limits.maxImageDimension2D, kMostRows);
  for (const Texel& texel : kTexels) {
    const auto limits = physical.getImageFormatProperties(texel.format, vk::ImageType::e2D,
                                                          vk::ImageTiling::eLinear,
                                                          vk::ImageUsageFlagBits::eSampled);
    if (limits.result == vk::Result::eErrorFormatNotSupported) return 0;
    rows = std::min(rows, must(limits, "ask about images").maxExtent.height);
  }
  return std::bit_floor(rows) / 2 * kTexels[0].row_bytes();
}

bool images_fit_buffers(const Context& context) {
  const vk::Device device = context.device;
  const std::uint64_t step = context.capabilities.image_bytes;
  return std::ranges::all_of(kTexels, [&](const Texel& texel) {
    const Owned<vk::Image> image{device, create_image(device, texel, 2 * step)};
    const vk::SubresourceLayout layout = device.getImageSubresourceLayout(
        *image, vk::ImageSubresource{.aspectMask = kWholeImage.aspectMask});
    const vk::MemoryRequirements needs = device.getImageMemoryRequirements(*image);
    const VmaAllocationCreateInfo local{.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
    std::uint32_t type = 0;
    return layout.offset == 0 && layout.rowPitch == texel.row_bytes() &&
           step % needs.alignment == 0 &&
           vmaFindMemoryTypeIndex(context.allocator, needs.memoryTypeBits, &local, &type) ==
               VK_SUCCESS;
  });
}

std::uint64_t image_address(const Device& device, const Span& span, int element_bytes) {
  const Memory& memory = Allocator::memory_of(*span.buffer);
  const std::uint64_t step = device.capabilities().image_bytes;
  const std::uint64_t offset = span.address() - memory.address;
  const std::uint64_t image = offset / step * kTexels.size() + (element_bytes == 2 ? 0 : 1);
  return (memory.first_image + image) << 32 | offset % step;
}

ImageSet::ImageSet(vk::Device device)
    : device_(device),
      layout_{device, create_set_layout(device)},
      pool_{device, create_set_pool(device)},
      set_(must(device.allocateDescriptorSets(
                    {.descriptorPool = *pool_, .descriptorSetCount = 1, .pSetLayouts = &*layout_}),
                "create a descriptor set")
               .front()),
      is_taken_(kSlots) {}

std::uint32_t ImageSet::add(const std::vector<vk::ImageView>& views) {
  std::vector<vk::DescriptorImageInfo> images;
  images.reserve(views.size());
  for (const vk::ImageView view : views) {
    images.push_back({.imageView = view, .imageLayout = vk::ImageLayout::eGeneral});
  }
  const std::scoped_lock lock(mutex_);
  const auto free = std::search_n(is_taken_.begin(), is_taken_.end(), views.size(), false);
  check(free != is_taken_.end(), Fault::OutOfMemory, "out of memory: {} images are in use", kSlots);
  std::fill_n(free, views.size(), true);
  const vk::WriteDescriptorSet write{
      .dstSet = set_,
      .dstArrayElement = static_cast<std::uint32_t>(free - is_taken_.begin()),
      .descriptorCount = static_cast<std::uint32_t>(images.size()),
      .descriptorType = vk::DescriptorType::eSampledImage,
      .pImageInfo = images.data()};
  device_.updateDescriptorSets(write, {});
  return write.dstArrayElement;
}

void ImageSet::remove(std::uint32_t first, std::size_t count) {
  const std::scoped_lock lock(mutex_);
  std::fill_n(is_taken_.begin() + first, count, false);
}

MemoryImages::~MemoryImages() {
  context_.images->remove(first_slot_, slots_);
  for (const vk::ImageView view : views_) context_.device.destroy(view);
  for (const vk::Image image : images_) context_.device.destroy(image);
}

vk::MemoryRequirements MemoryImages::create(vk::Buffer buffer, std::uint64_t bytes) {
  const vk::Device device = context_.device;
  const std::uint64_t step = context_.capabilities.image_bytes;
  vk::MemoryRequirements all = device.getBufferMemoryRequirements(buffer);
  for (std::size_t i = 0; i < ceil_div(bytes, step) * kTexels.size(); ++i) {
    const auto [texel, offset] = window_of(context_, i);
    images_.push_back(create_image(device, texel, std::min(bytes - offset, 2 * step)));
    const vk::MemoryRequirements own = device.getImageMemoryRequirements(images_.back());
    all.size = std::max(all.size, offset + own.size);
    all.alignment = std::max(all.alignment, own.alignment);
    all.memoryTypeBits &= own.memoryTypeBits;
  }
  return all;
}

std::uint32_t MemoryImages::bind(VmaAllocation allocation) {
  for (std::size_t i = 0; i < images_.size(); ++i) {
    const auto [texel, offset] = window_of(context_, i);
    must(vk::Result{vmaBindImageMemory2(context_.allocator, allocation, offset, images_[i],
                                        nullptr)},
         "bind an image");
    views_.push_back(must(context_.device.createImageView({.image = images_[i],
                                                           .viewType = vk::ImageViewType::e2D,
                                                           .format = texel.format,
                                                           .subresourceRange = kWholeImage}),
                          "create an image view"));
  }
  make_readable();
  first_slot_ = context_.images->add(views_);
  slots_ = views_.size();
  return first_slot_;
}

// Only in the general layout may kernels read an image that shares its bytes with a buffer.
void MemoryImages::make_readable() {
  const vk::Device device = context_.device;
  std::vector<vk::ImageMemoryBarrier> changes;
  changes.reserve(images_.size());
  for (const vk::Image image : images_) {
    changes.push_back({.oldLayout = vk::ImageLayout::ePreinitialized,
                       .newLayout = vk::ImageLayout::eGeneral,
                       .srcQueueFamilyIndex = vk::QueueFamilyIgnored,
                       .dstQueueFamilyIndex = vk::QueueFamilyIgnored,
                       .image = image,
                       .subresourceRange = kWholeImage});
  }
  Owned<vk::CommandPool> pool{
      device, must(device.createCommandPool({.queueFamilyIndex = context_.queue_family}),
                   "create a command pool")};
  const vk::CommandBuffer commands =
      must(device.allocateCommandBuffers({.commandPool = *pool, .commandBufferCount = 1}),
           "create a command buffer")
          .front();
  must(commands.begin(vk::CommandBufferBeginInfo{}), "record commands");
  commands.pipelineBarrier(vk::PipelineStageFlagBits::eTopOfPipe,
                           vk::PipelineStageFlagBits::eAllCommands, {}, {}, {}, changes);
  must(commands.end(), "record commands");

  const std::scoped_lock lock(context_.queue_mutex);
  context_.must_run(
      context_.queue.submit(vk::SubmitInfo{.commandBufferCount = 1, .pCommandBuffers = &commands}),
      "prepare images");
  unfinished_ = std::move(pool);
  context_.must_run(context_.queue.waitIdle(), "prepare images");
  unfinished_ = {};
}

}  // namespace pumice::gpu
