// A Vulkan layer that makes a sound driver faulty, as tests/python/faulty_driver.py asks.
//
// FAULTY_SHADERS lists SPIR-V capabilities. A shader with one of them suffers the FAULT: wrong,
// crash, hang, slow, or cut, which ends its loops at once. FAULTY_DRIVER_ID and FAULTY_VERSION
// replace the driver's own.
#include <unistd.h>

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

#include "chain.h"

namespace layer {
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

std::mutex mutex;
std::map<const void*, bool> is_slow;  // of shader modules, pipelines and command buffers

void inherit_slowness(const void* heir, const void* from) {
  const std::scoped_lock lock(mutex);
  is_slow[heir] = is_slow[from];
}

void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties2* properties) {
  NEXT_OF_INSTANCE(vkGetPhysicalDeviceProperties2)(physical, properties);
  if (const std::string version = setting("FAULTY_VERSION"); !version.empty()) {
    properties->properties.driverVersion = std::stoul(version);
  }
  const std::string id = setting("FAULTY_DRIVER_ID");
  auto* const driver = find_in_chain<VkPhysicalDeviceDriverProperties>(
      properties->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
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

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info,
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

VkResult create_pipelines(VkDevice device, VkPipelineCache cache, std::uint32_t count,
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

}  // namespace

PFN_vkVoidFunction own_function(std::string_view name) {
  if (name == "vkGetPhysicalDeviceProperties2") return any(get_properties);
  if (name == "vkCreateShaderModule") return any(create_module);
  if (name == "vkCreateComputePipelines") return any(create_pipelines);
  if (name == "vkCmdBindPipeline") return any(bind_pipeline);
  return name == "vkCmdDispatch" ? any(dispatch) : nullptr;
}

}  // namespace layer
