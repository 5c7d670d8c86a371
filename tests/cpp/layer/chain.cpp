#include "chain.h"

#include <map>
#include <string>

namespace layer {
namespace {

VkInstance instance;
VkDevice device;
PFN_vkGetInstanceProcAddr find_in_instance;
PFN_vkGetDeviceProcAddr find_in_device;
// What this layer's functions replace. Once the chain is built, an older loader would answer with
// the functions at its top, so these are noted as it is built.
std::map<std::string, PFN_vkVoidFunction, std::less<>> replaced;

// Takes this layer's link off the loader's list.
template <class Info>
auto* take_link(const void* chain, VkStructureType type) {
  Info* info = find_in_chain<Info>(chain, type);
  while (info->function != VK_LAYER_LINK_INFO) info = find_in_chain<Info>(info->pNext, type);
  auto* const link = info->u.pLayerInfo;
  info->u.pLayerInfo = link->pNext;
  return link;
}

PFN_vkVoidFunction function_of_device(VkDevice handle, const char* name) {
  if (std::string_view(name) == "vkGetDeviceProcAddr") return any(function_of_device);
  const PFN_vkVoidFunction own = own_function(name);
  return own != nullptr ? own : find_in_device(handle, name);
}

PFN_vkVoidFunction function_of_instance(VkInstance handle, const char* name) {
  const std::string_view wanted = name;
  if (const PFN_vkVoidFunction own = own_function(wanted)) {
    if (instance == nullptr) return own;
    const auto next = replaced.try_emplace(name, find_in_instance(handle, name)).first->second;
    return next != nullptr ? own : nullptr;
  }
  if (wanted == "vkGetInstanceProcAddr") return any(function_of_instance);
  if (wanted == "vkGetDeviceProcAddr") return any(function_of_device);
  if (wanted == "vkCreateInstance") return any(create_instance);
  return wanted == "vkCreateDevice" ? any(create_device) : find_in_instance(handle, name);
}

}  // namespace

PFN_vkVoidFunction next_of_instance(const char* name) { return replaced.at(name); }

PFN_vkVoidFunction next_of_device(const char* name) { return find_in_device(device, name); }

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* created) {
  find_in_instance = take_link<VkLayerInstanceCreateInfo>(
                         info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                         ->pfnNextGetInstanceProcAddr;
  const auto next = find_in_instance(nullptr, "vkCreateInstance");
  const VkResult result = reinterpret_cast<PFN_vkCreateInstance>(next)(info, allocator, created);
  if (result == VK_SUCCESS) instance = *created;
  return result;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* created) {
  const auto* const link =
      take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  find_in_device = link->pfnNextGetDeviceProcAddr;
  const auto next = link->pfnNextGetInstanceProcAddr(instance, "vkCreateDevice");
  const VkResult result =
      reinterpret_cast<PFN_vkCreateDevice>(next)(physical, info, allocator, created);
  if (result == VK_SUCCESS) device = *created;
  return result;
}

}  // namespace layer

// NOLINTNEXTLINE(readability-*): the loader's names
extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->pfnGetInstanceProcAddr = layer::function_of_instance;
  interface->pfnGetDeviceProcAddr = layer::function_of_device;
  return VK_SUCCESS;
}
