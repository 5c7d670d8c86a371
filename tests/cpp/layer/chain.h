// What any Vulkan layer needs to take its place in the loader's chain. It serves one instance and
// one device at a time.
#pragma once

#include <vulkan/vk_layer.h>

#include <string_view>

namespace layer {

// Each layer defines this: its own version of a function, or null.
PFN_vkVoidFunction own_function(std::string_view name);

// The next layer's version of one of this layer's own functions.
PFN_vkVoidFunction next_of_instance(const char* name);
PFN_vkVoidFunction next_of_device(const char* name);

// A layer with its own version of these must call them.
VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* created);
VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* created);

PFN_vkVoidFunction any(auto* function) { return reinterpret_cast<PFN_vkVoidFunction>(function); }

// The first struct of this type in a chain, or null.
template <class Struct>
Struct* find_in_chain(const void* chain, VkStructureType type) {
  const auto* link = static_cast<const VkBaseInStructure*>(chain);
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<Struct*>(const_cast<VkBaseInStructure*>(link));
}

}  // namespace layer

#define NEXT_OF_INSTANCE(name) reinterpret_cast<PFN_##name>(layer::next_of_instance(#name))
#define NEXT(name) reinterpret_cast<PFN_##name>(layer::next_of_device(#name))
