// A Vulkan layer that fails calls, and counts them and the live objects. It takes its orders from
// tests/python/failing_driver.py, through the C functions at the end.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <format>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "chain.h"

namespace layer {
namespace {

using Counts = std::map<std::string, std::int64_t, std::less<>>;

struct State {
  std::mutex mutex;
  Counts calls;
  Counts live;
  Counts failed;
  std::map<VkDeviceMemory, VkDeviceSize> sizes;
  std::int64_t capacity = INT64_MAX;
  std::int64_t budget = INT64_MAX;

  // The call that is to fail, once this many others of its name have passed.
  std::string victim;
  std::int64_t spared = 0;
  VkResult failure = VK_SUCCESS;
  bool lasts = false;  // whether every later call fails too

  bool is_failing = false;
  std::atomic<bool> is_lost = false;
  std::set<std::thread::id> told_of_loss;

  // While stalled, the GPU seems to get no further than this.
  std::atomic<std::uint64_t> stalled_at = UINT64_MAX;
  std::atomic<std::uint64_t> last_signal = 0;
  VkSemaphore timeline = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
};

// Never destroyed, since threads still call at exit.
State& state = *new State;

// The result that a call is to have, or success to let it through.
VkResult verdict(const std::string& name) {
  const std::scoped_lock lock(state.mutex);
  ++state.calls[name];
  const bool is_chosen = name == state.victim && state.spared-- == 0;
  if (!is_chosen && !state.is_failing) return VK_SUCCESS;
  state.is_failing = state.lasts;
  ++state.failed[name];
  return state.failure;
}

void count_live(std::string_view kind, std::int64_t change) {
  const std::scoped_lock lock(state.mutex);
  state.live[std::string(kind)] += change;
}

// A lost device does no more, so the process may exit without waiting for it.
void finish_real_work() {
  const std::uint64_t value = state.last_signal;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &state.timeline,
                                 .pValues = &value};
  if (value > 0) NEXT(vkWaitSemaphores)(state.device, &info, UINT64_MAX);
}

// As the worst that Vulkan allows: a lost device tells each thread once, and then seems to work.
VkResult run_on_gpu(const std::string& name, const auto& call) {
  const VkResult result = verdict(name);
  if (result == VK_ERROR_DEVICE_LOST && !state.is_lost.exchange(true)) finish_real_work();
  if (!state.is_lost) return result != VK_SUCCESS ? result : call();
  const std::scoped_lock lock(state.mutex);
  const bool is_news = state.told_of_loss.insert(std::this_thread::get_id()).second;
  return is_news ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
}

template <std::size_t kSize>
struct Name {
  constexpr Name(const char (&literal)[kSize]) { std::ranges::copy(literal, text); }
  char text[kSize]{};
};

// The plain form of any function, which may fail, or create or destroy an object.
template <Name kName, class Function>
struct Plain;

template <Name kName, class... Arguments>
struct Plain<kName, VkResult (*)(Arguments...)> {
  static VkResult forward(Arguments... arguments) {
    return reinterpret_cast<VkResult (*)(Arguments...)>(next_of_device(kName.text))(arguments...);
  }

  static VkResult call(Arguments... arguments) {
    VkResult result = verdict(kName.text);
    if (result == VK_SUCCESS) result = forward(arguments...);
    std::string_view name = kName.text;
    if (name == "vkCreateComputePipelines") name = "vkCreatePipeline";
    if (result == VK_SUCCESS && name.starts_with("vkCreate")) count_live(name.substr(8), 1);
    return result;
  }

  // For a function of the instance, or of a physical device.
  static VkResult ask(Arguments... arguments) {
    const VkResult result = verdict(kName.text);
    if (result != VK_SUCCESS) return result;
    return reinterpret_cast<decltype(&ask)>(next_of_instance(kName.text))(arguments...);
  }

  static VkResult run(Arguments... arguments) {
    return run_on_gpu(kName.text, [&] { return forward(arguments...); });
  }
};

template <Name kName, class Handle>
struct Plain<kName, void (*)(VkDevice, Handle, const VkAllocationCallbacks*)> {
  static void call(VkDevice device, Handle handle, const VkAllocationCallbacks* allocator) {
    if (handle == VK_NULL_HANDLE) return;
    count_live(std::string_view(kName.text).substr(9), -1);
    // The real GPU may still be using it.
    if (state.is_lost) return;
    reinterpret_cast<decltype(&call)>(next_of_device(kName.text))(device, handle, allocator);
  }
};

VkResult start(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
               VkInstance* created) {
  VkResult result = verdict("vkCreateInstance");
  if (result == VK_SUCCESS) result = create_instance(info, allocator, created);
  if (result == VK_SUCCESS) count_live("Instance", 1);
  return result;
}

VkResult open_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                     const VkAllocationCallbacks* allocator, VkDevice* created) {
  VkResult result = verdict("vkCreateDevice");
  if (result == VK_SUCCESS) result = create_device(physical, info, allocator, created);
  if (result != VK_SUCCESS) return result;
  count_live("Device", 1);
  state.device = *created;
  state.last_signal = 0;
  return result;
}

void close_device(VkDevice device, const VkAllocationCallbacks* allocator) {
  count_live("Device", -1);
  if (!state.is_lost) NEXT(vkDestroyDevice)(device, allocator);
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                  const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  VkResult result = verdict("vkAllocateMemory");
  if (result != VK_SUCCESS) return result;
  const std::scoped_lock lock(state.mutex);
  const auto bytes = static_cast<std::int64_t>(info->allocationSize);
  if (state.live["bytes"] + bytes > state.capacity) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  result = NEXT(vkAllocateMemory)(device, info, allocator, memory);
  if (result != VK_SUCCESS) return result;
  state.sizes[*memory] = bytes;
  state.live["bytes"] += bytes;
  return result;
}

void release(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* allocator) {
  const std::scoped_lock lock(state.mutex);
  state.live["bytes"] -= static_cast<std::int64_t>(std::exchange(state.sizes[memory], 0));
  if (!state.is_lost) NEXT(vkFreeMemory)(device, memory, allocator);
}

void describe_memory(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2* properties) {
  NEXT_OF_INSTANCE(vkGetPhysicalDeviceMemoryProperties2)(physical, properties);
  auto* const heaps = find_in_chain<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(
      properties->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
  const std::scoped_lock lock(state.mutex);
  if (heaps == nullptr || state.budget == INT64_MAX) return;
  std::ranges::fill(heaps->heapBudget, state.budget);
  std::ranges::fill(heaps->heapUsage, state.live["bytes"]);
}

VkResult submit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* infos, VkFence fence) {
  const auto* const timeline = find_in_chain<VkTimelineSemaphoreSubmitInfo>(
      infos->pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
  const VkResult result =
      run_on_gpu("vkQueueSubmit", [&] { return NEXT(vkQueueSubmit)(queue, count, infos, fence); });
  if (result == VK_SUCCESS && timeline != nullptr) {
    state.timeline = *infos->pSignalSemaphores;
    state.last_signal = *timeline->pSignalSemaphoreValues;
  }
  return result;
}

VkResult poll(VkDevice device, VkSemaphore semaphore, std::uint64_t* value) {
  *value = state.last_signal;
  return run_on_gpu("vkGetSemaphoreCounterValue", [&] {
    const VkResult result = NEXT(vkGetSemaphoreCounterValue)(device, semaphore, value);
    *value = std::min(*value, state.stalled_at.load());
    return result;
  });
}

VkResult wait(VkDevice device, const VkSemaphoreWaitInfo* info, std::uint64_t timeout_ns) {
  constexpr std::uint64_t kNapNs = 1'000'000;
  for (; *info->pValues > state.stalled_at; timeout_ns -= kNapNs) {
    if (timeout_ns < kNapNs) return VK_TIMEOUT;
    std::this_thread::sleep_for(std::chrono::nanoseconds(kNapNs));
  }
  return run_on_gpu("vkWaitSemaphores",
                    [&] { return NEXT(vkWaitSemaphores)(device, info, timeout_ns); });
}

std::string to_json(const Counts& counts) {
  std::string text;
  for (const auto& [name, count] : counts) {
    if (count != 0) text += std::format("{}\"{}\": {}", text.empty() ? "" : ", ", name, count);
  }
  return "{" + text + "}";
}

}  // namespace

// clang-format off
#define CALL(name) {#name, any(Plain<#name, PFN_##name>::call)}
#define ASK(name) {#name, any(Plain<#name, PFN_##name>::ask)}
#define RUN(name) {#name, any(Plain<#name, PFN_##name>::run)}
#define OBJECT(kind) CALL(vkCreate##kind), CALL(vkDestroy##kind)

PFN_vkVoidFunction own_function(std::string_view name) {
  static const auto& functions = *new std::map<std::string_view, PFN_vkVoidFunction>{
      OBJECT(Buffer), OBJECT(CommandPool), OBJECT(DescriptorPool), OBJECT(DescriptorSetLayout),
      OBJECT(Image), OBJECT(ImageView), OBJECT(PipelineCache), OBJECT(PipelineLayout),
      OBJECT(QueryPool), OBJECT(Semaphore), OBJECT(ShaderModule),
      CALL(vkCreateComputePipelines), CALL(vkDestroyPipeline), CALL(vkGetPipelineCacheData),
      CALL(vkAllocateCommandBuffers), CALL(vkAllocateDescriptorSets), CALL(vkMapMemory),
      CALL(vkBindBufferMemory), CALL(vkBindBufferMemory2),
      CALL(vkBindImageMemory), CALL(vkBindImageMemory2),
      CALL(vkBeginCommandBuffer), CALL(vkEndCommandBuffer), CALL(vkResetCommandPool),
      RUN(vkQueueBindSparse), RUN(vkQueueWaitIdle), RUN(vkGetQueryPoolResults),
      ASK(vkEnumeratePhysicalDevices), ASK(vkEnumerateDeviceExtensionProperties),
      ASK(vkGetPhysicalDeviceImageFormatProperties),
      ASK(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR),
      {"vkCreateInstance", any(start)},
      {"vkGetPhysicalDeviceMemoryProperties2", any(describe_memory)},
      {"vkCreateDevice", any(open_device)},
      {"vkDestroyDevice", any(close_device)},
      {"vkAllocateMemory", any(allocate)},
      {"vkFreeMemory", any(release)},
      {"vkQueueSubmit", any(submit)},
      {"vkGetSemaphoreCounterValue", any(poll)},
      {"vkWaitSemaphores", any(wait)}};
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : nullptr;
}
// clang-format on

// An empty name ends all failures but a loss.
extern "C" void fail_call(const char* name, int spared, VkResult failure, bool lasts) {
  const std::scoped_lock lock(state.mutex);
  state.victim = name;
  state.spared = spared;
  state.failure = failure;
  state.lasts = lasts;
  state.is_failing = false;
}

// Allocation fails past the capacity, and the driver advises staying within the budget.
extern "C" void limit_memory(std::int64_t capacity, std::int64_t budget) {
  const std::scoped_lock lock(state.mutex);
  state.capacity = capacity;
  state.budget = budget;
}

extern "C" void stall(bool on) { state.stalled_at = on ? state.last_signal.load() : UINT64_MAX; }

extern "C" const char* report() {
  thread_local std::string text;
  const std::scoped_lock lock(state.mutex);
  text = std::format(R"({{"calls": {}, "live": {}, "failed": {}}})", to_json(state.calls),
                     to_json(state.live), to_json(state.failed));
  return text.c_str();
}

}  // namespace layer
