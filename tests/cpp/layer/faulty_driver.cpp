// A Vulkan layer that makes a sound driver faulty, as tests/python/faulty_driver.py asks.
//
// FAULTY_SHADERS lists SPIR-V capabilities. A shader with one of them suffers the FAULT: wrong,
// crash, hang, slow, or cut, which ends its loops at once. FAULTY_DRIVER_ID and FAULTY_VERSION
// replace the driver's own.
#include <unistd.h>
#include <vulkan/vk_layer.h>

#include <cstdlib>
#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr std::uint32_t kOpCapability = 17;
constexpr std::uint32_t kOpFAdd = 129;
constexpr std::uint32_t kOpFSub = 131;
constexpr std::uint32_t kOpLoopMerge = 246;
constexpr std::uint32_t kOpBranchConditional = 250;
constexpr int kSlowdown = 50;

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// There is one instance and one device.
VkInstance instance;
VkDevice device;
PFN_vkGetInstanceProcAddr next_of_instance;
PFN_vkGetDeviceProcAddr next_of_device;
PFN_vkGetPhysicalDeviceProperties2 next_get_properties;

std::mutex mutex;
std::map<const void*, bool> is_slow;  // of shader modules, pipelines and command buffers

#define NEXT(name) reinterpret_cast<PFN_##name>(next_of_device(device, #name))

void inherit_slowness(const void* heir, const void* from) {
  const std::scoped_lock lock(mutex);
  is_slow[heir] = is_slow[from];
}

// The struct of a chain that `matches` accepts, or null.
template <class Struct>
Struct* find_in_chain(const void* chain, const auto& matches) {
  auto* link = static_cast<Struct*>(const_cast<void*>(chain));
  while (link != nullptr && !matches(*link)) {
    link = static_cast<Struct*>(const_cast<void*>(static_cast<const void*>(link->pNext)));
  }
  return link;
}

// Takes this layer's link off the loader's list.
template <class Info>
auto* take_link(const void* chain, VkStructureType type) {
  Info* const info = find_in_chain<Info>(chain, [&](const Info& one) {
    return one.sType == type && one.function == VK_LAYER_LINK_INFO;
  });
  auto* const link = info->u.pLayerInfo;
  info->u.pLayerInfo = link->pNext;
  return link;
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* created) {
  next_of_instance = take_link<VkLayerInstanceCreateInfo>(
                         info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                         ->pfnNextGetInstanceProcAddr;
  const auto next = next_of_instance(nullptr, "vkCreateInstance");
  const VkResult result = reinterpret_cast<PFN_vkCreateInstance>(next)(info, allocator, created);
  if (result != VK_SUCCESS) return result;
  instance = *created;
  next_get_properties = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(
      next_of_instance(instance, "vkGetPhysicalDeviceProperties2"));
  return result;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* created) {
  const auto* const link =
      take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  next_of_device = link->pfnNextGetDeviceProcAddr;
  const auto next = link->pfnNextGetInstanceProcAddr(instance, "vkCreateDevice");
  const VkResult result =
      reinterpret_cast<PFN_vkCreateDevice>(next)(physical, info, allocator, created);
  device = *created;
  return result;
}

void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties2* properties) {
  next_get_properties(physical, properties);
  if (const std::string version = setting("FAULTY_VERSION"); !version.empty()) {
    properties->properties.driverVersion = std::stoul(version);
  }
  const std::string id = setting("FAULTY_DRIVER_ID");
  auto* const driver = find_in_chain<VkPhysicalDeviceDriverProperties>(
      properties->pNext,
      [](auto& one) { return one.sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES; });
  if (driver != nullptr && !id.empty()) driver->driverID = static_cast<VkDriverId>(std::stoi(id));
}

// Returns whether the shader is to be slow.
bool spoil(std::span<std::uint32_t> spirv) {
  std::istringstream numbers(setting("FAULTY_SHADERS"));
  const std::set<std::uint32_t> faulty(std::istream_iterator<std::uint32_t>(numbers), {});
  std::string fault;
  std::uint32_t loop_end = 0;
  for (auto rest = spirv.subspan(5); !rest.empty(); rest = rest.subspan(rest[0] >> 16)) {
    const std::uint32_t op = rest[0] & 0xffff;
    if (op == kOpCapability && faulty.contains(rest[1])) fault = setting("FAULT");
    if (op == kOpFAdd && fault == "wrong") rest[0] += kOpFSub - kOpFAdd;
    if (op == kOpLoopMerge) loop_end = rest[1];
    if (op == kOpBranchConditional && fault == "cut" && rest[3] == loop_end) rest[2] = loop_end;
  }
  if (fault == "crash") std::abort();
  // It brings forward any alarm that is set, so that a test need not wait.
  if (fault == "hang" && alarm(0) > 0) {
    alarm(1);
    pause();
  }
  return fault == "slow" || (fault.empty() && setting("FAULT") == "others_slow");
}

VkResult create_module(VkDevice, const VkShaderModuleCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkShaderModule* created) {
  std::vector<std::uint32_t> spirv(info->pCode, info->pCode + info->codeSize / 4);
  const bool slow = spoil(spirv);
  VkShaderModuleCreateInfo spoilt = *info;
  spoilt.pCode = spirv.data();
  const VkResult result = NEXT(vkCreateShaderModule)(device, &spoilt, allocator, created);
  const std::scoped_lock lock(mutex);
  is_slow[*created] = slow;
  return result;
}

VkResult create_pipelines(VkDevice, VkPipelineCache cache, std::uint32_t count,
                          const VkComputePipelineCreateInfo* infos,
                          const VkAllocationCallbacks* allocator, VkPipeline* created) {
  const VkResult result =
      NEXT(vkCreateComputePipelines)(device, cache, count, infos, allocator, created);
  for (std::uint32_t i = 0; i < count; ++i) inherit_slowness(created[i], infos[i].stage.module);
  return result;
}

void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  inherit_slowness(commands, pipeline);
  NEXT(vkCmdBindPipeline)(commands, point, pipeline);
}

void dispatch(VkCommandBuffer commands, std::uint32_t x, std::uint32_t y, std::uint32_t z) {
  const std::scoped_lock lock(mutex);
  const int count = is_slow[commands] ? kSlowdown : 1;
  for (int i = 0; i < count; ++i) NEXT(vkCmdDispatch)(commands, x, y, z);
}

PFN_vkVoidFunction own_function(std::string_view name);

PFN_vkVoidFunction function_of_instance(VkInstance handle, const char* name) {
  const PFN_vkVoidFunction own = own_function(name);
  return own != nullptr ? own : next_of_instance(handle, name);
}

PFN_vkVoidFunction function_of_device(VkDevice handle, const char* name) {
  const PFN_vkVoidFunction own = own_function(name);
  return own != nullptr ? own : next_of_device(handle, name);
}

PFN_vkVoidFunction own_function(std::string_view name) {
  const auto any = [](auto* function) { return reinterpret_cast<PFN_vkVoidFunction>(function); };
  if (name == "vkGetInstanceProcAddr") return any(function_of_instance);
  if (name == "vkGetDeviceProcAddr") return any(function_of_device);
  if (name == "vkCreateInstance") return any(create_instance);
  if (name == "vkCreateDevice") return any(create_device);
  if (name == "vkGetPhysicalDeviceProperties2") return any(get_properties);
  if (name == "vkCreateShaderModule") return any(create_module);
  if (name == "vkCreateComputePipelines") return any(create_pipelines);
  if (name == "vkCmdBindPipeline") return any(bind_pipeline);
  return name == "vkCmdDispatch" ? any(dispatch) : nullptr;
}

}  // namespace

extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->pfnGetInstanceProcAddr = function_of_instance;
  interface->pfnGetDeviceProcAddr = function_of_device;
  return VK_SUCCESS;
}
