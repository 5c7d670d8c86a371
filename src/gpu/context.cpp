#define VMA_IMPLEMENTATION
#include "gpu/context.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "gpu/images.h"
#include "gpu/instance.h"

namespace pumice::gpu {
namespace {

// A queue without graphics answers sooner, and does not hold up the desktop.
std::uint32_t find_queue_family(vk::PhysicalDevice physical) {
  using enum vk::QueueFlagBits;
  const auto families = physical.getQueueFamilyProperties();
  const auto best = std::ranges::max_element(families, {}, [](const auto& family) {
    const auto has = [&](vk::QueueFlags flag) { return (family.queueFlags & flag) == flag; };
    return std::tuple(has(eCompute), has(eSparseBinding), !has(eGraphics));
  });
  return best - families.begin();
}

VmaAllocator create_allocator(vk::PhysicalDevice physical, vk::Device device, bool memory_budget) {
  const VmaVulkanFunctions functions{
      .vkGetInstanceProcAddr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetInstanceProcAddr,
      .vkGetDeviceProcAddr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetDeviceProcAddr};
  VmaAllocatorCreateInfo info{.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
                              .physicalDevice = physical,
                              .device = device,
                              .pVulkanFunctions = &functions,
                              .instance = instance().handle,
                              .vulkanApiVersion = vk::ApiVersion12};
  if (memory_budget) info.flags |= VMA_ALLOCATOR_CREATE_EXT_MEMORY_BUDGET_BIT;
  VmaAllocator allocator = nullptr;
  must(vk::Result{vmaCreateAllocator(&info, &allocator)}, "create an allocator");
  return allocator;
}

}  // namespace

// Having delegated, it runs the destructor if it throws.
Context::Context(vk::PhysicalDevice physical) : Context() {
  queue_family = find_queue_family(physical);
  const Features features(physical, queue_family);
  capabilities = features.capabilities();
  traits = features.traits();
  device = features.create_device();
  queue = device.getQueue(queue_family, 0);
  allocator = create_allocator(physical, device, traits.memory_budget);

  if (capabilities.image_bytes > 0 && !images_fit_buffers(*this)) capabilities.image_bytes = 0;
  check(capabilities.image_bytes > 0 || !traits.needs_images, Fault::Device,
        "PUMICE_STORAGE is images, but this GPU's driver cannot read its buffers as images");
  if (capabilities.image_bytes > 0) images = new ImageSet(device);

  const vk::DescriptorSetLayout set = images != nullptr ? images->layout() : nullptr;
  const vk::PushConstantRange range{.stageFlags = vk::ShaderStageFlagBits::eCompute,
                                    .size = 4U * capabilities.push_words};
  layout = must(device.createPipelineLayout({.setLayoutCount = set ? 1U : 0U,
                                             .pSetLayouts = &set,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &range}),
                "create a pipeline layout");
}

Context::~Context() {
  if (!device) return;
  device.destroy(layout);
  delete images;
  vmaDestroyAllocator(allocator);
  device.destroy();
}

void Context::must_run(vk::Result result, const char* action) const {
  // No other failure promises to leave the GPU as it was.
  if (result != vk::Result::eSuccess && !is_out_of_memory(result)) is_lost_ = true;
  must(result, action);
  check_not_lost();
}

}  // namespace pumice::gpu
