#include "gpu/instance.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/settings.h"
#include "gpu/choice.h"
#include "gpu/fork.h"

VULKAN_HPP_DEFAULT_DISPATCH_LOADER_DYNAMIC_STORAGE

namespace pumice::gpu {
namespace {

void load_vulkan() {
  // Never closed. The system's comes first, since it knows where that system keeps its drivers.
  static auto* const loader = new vk::detail::DynamicLoader;
  if (!loader->success()) *loader = vk::detail::DynamicLoader("libpumice-vulkan.so.1");
  check(loader->success(), Fault::Device,
        "the Vulkan loader is missing: install it (libvulkan1 or vulkan-loader) and a GPU driver");
  VULKAN_HPP_DEFAULT_DISPATCHER.init(*loader);
}

VKAPI_ATTR vk::Bool32 VKAPI_CALL abort_on_error(vk::DebugUtilsMessageSeverityFlagBitsEXT,
                                                vk::DebugUtilsMessageTypeFlagsEXT,
                                                const vk::DebugUtilsMessengerCallbackDataEXT* data,
                                                void*) {
  fmt::print(stderr, "Vulkan validation error: {}\n", data->pMessage);
  std::abort();
}

bool loader_offers(std::string_view extension) {
  return std::ranges::any_of(
      must(vk::enumerateInstanceExtensionProperties(), "list extensions"),
      [&](const auto& offered) { return extension == offered.extensionName.data(); });
}

// Returns null if there is no driver.
vk::Instance create_instance() {
  const bool validate = setting("PUMICE_VALIDATE") == "1";
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  std::vector<const char*> extensions;
  if (validate) extensions.push_back(vk::EXTDebugUtilsExtensionName);
  // Without this, the loader leaves out drivers over other APIs, such as MoltenVK.
  vk::InstanceCreateFlags flags;
  if (loader_offers(vk::KHRPortabilityEnumerationExtensionName)) {
    extensions.push_back(vk::KHRPortabilityEnumerationExtensionName);
    flags = vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
  }
  const vk::ApplicationInfo application{.pEngineName = "Pumice", .apiVersion = vk::ApiVersion12};
  const auto created =
      vk::createInstance({.flags = flags,
                          .pApplicationInfo = &application,
                          .enabledLayerCount = validate ? 1U : 0U,
                          .ppEnabledLayerNames = &layer,
                          .enabledExtensionCount = static_cast<std::uint32_t>(extensions.size()),
                          .ppEnabledExtensionNames = extensions.data()});
  if (created.result == vk::Result::eErrorIncompatibleDriver) return nullptr;
  check(created.result != vk::Result::eErrorLayerNotPresent, Fault::Device,
        "PUMICE_VALIDATE=1 needs the Vulkan validation layer: install it, or unset the variable");
  const vk::Instance handle = must(created, "start");
  // Device functions then go through the loader, so one table serves every device.
  VULKAN_HPP_DEFAULT_DISPATCHER.init(handle);
  if (validate) {
    must(handle.createDebugUtilsMessengerEXT(
             {.messageSeverity = vk::DebugUtilsMessageSeverityFlagBitsEXT::eError,
              .messageType = vk::DebugUtilsMessageTypeFlagBitsEXT::eValidation,
              .pfnUserCallback = abort_on_error}),
         "start validation");
  }
  return handle;
}

DeviceKind kind_of(vk::PhysicalDeviceType type) {
  switch (type) {
    case vk::PhysicalDeviceType::eDiscreteGpu:
      return DeviceKind::Discrete;
    case vk::PhysicalDeviceType::eIntegratedGpu:
      return DeviceKind::Integrated;
    case vk::PhysicalDeviceType::eCpu:
      return DeviceKind::Software;
    default:
      return DeviceKind::Other;
  }
}

std::uint64_t largest_local_heap(vk::PhysicalDevice physical) {
  const vk::PhysicalDeviceMemoryProperties memory = physical.getMemoryProperties();
  std::uint64_t bytes = 0;
  for (std::uint32_t i = 0; i < memory.memoryHeapCount; ++i) {
    const vk::MemoryHeap& heap = memory.memoryHeaps[i];
    if (heap.flags & vk::MemoryHeapFlagBits::eDeviceLocal) bytes = std::max(bytes, heap.size);
  }
  return bytes;
}

Candidate examine(vk::PhysicalDevice physical) {
  const vk::PhysicalDeviceProperties core = physical.getProperties();
  Candidate candidate{.info = {.name = core.deviceName.data(),
                               .software = core.deviceType == vk::PhysicalDeviceType::eCpu,
                               .memory_bytes = largest_local_heap(physical)},
                      .kind = kind_of(core.deviceType)};
  if (core.apiVersion < vk::ApiVersion12) return candidate;

  vk::PhysicalDeviceVulkan11Properties ids;
  vk::PhysicalDeviceVulkan12Properties driver{.pNext = &ids};
  vk::PhysicalDeviceProperties2 properties{.pNext = &driver};
  physical.getProperties2(&properties);
  vk::PhysicalDeviceVulkan12Features offered;
  vk::PhysicalDeviceFeatures2 features{.pNext = &offered};
  physical.getFeatures2(&features);

  candidate.info.driver = fmt::format("{} {}", driver.driverName.data(), driver.driverInfo.data());
  candidate.uuid = ids.deviceUUID;
  candidate.meets_baseline = offered.bufferDeviceAddress && offered.timelineSemaphore;
  return candidate;
}

Instance start() {
  watch_for_forks();
  Instance result;
  try {
    load_vulkan();
    static const vk::Instance created = create_instance();
    result.handle = created;
    std::vector<vk::PhysicalDevice> listed;
    // Drivers that find none of their hardware make this fail, which leaves the list empty.
    if (result.handle) {
      const auto [outcome, found] = result.handle.enumeratePhysicalDevices();
      if (is_out_of_memory(outcome)) must(outcome, "list the GPUs");
      listed = found;
    }
    std::vector<Candidate> candidates(listed.size());
    std::ranges::transform(listed, candidates.begin(), examine);
    for (const std::size_t i : choose_devices(candidates, setting("PUMICE_DEVICE"))) {
      result.physical_devices.push_back(listed[i]);
      result.devices.push_back(candidates[i].info);
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::OutOfMemory) throw;  // the next call tries again
    result.problem = error.what();
  }
  return result;
}

}  // namespace

void must(vk::Result result, const char* action) {
  switch (result) {
    case vk::Result::eSuccess:
      return;
    case vk::Result::eErrorOutOfHostMemory:
    case vk::Result::eErrorOutOfDeviceMemory:
      fail(Fault::OutOfMemory, "Vulkan could not {}: out of memory", action);
    case vk::Result::eErrorDeviceLost:
      fail(Fault::Device,
           "the GPU was lost, as happens when a kernel faults or outlasts the driver's watchdog: "
           "restart the process to use it again");
    default:
      fail(Fault::Device, "Vulkan could not {}: VkResult {}", action, static_cast<int>(result));
  }
}

const Instance& instance() {
  static const auto* const started = new Instance(start());
  return *started;
}

}  // namespace pumice::gpu
