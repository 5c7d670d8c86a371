#include "gpu/features.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/settings.h"
#include "gpu/fast_paths.h"
#include "gpu/images.h"
#include "gpu/limits.h"
#include "gpu/watchdog.h"

namespace pumice::gpu {
namespace {

// Some drivers offer thousands, but keep only this many in registers.
constexpr std::uint32_t kMostPushWords = 64;

constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

bool sums_in_float32(const vk::CooperativeMatrixPropertiesKHR& shape) {
  return shape.scope == vk::ScopeKHR::eSubgroup && shape.AType == shape.BType &&
         shape.CType == vk::ComponentTypeKHR::eFloat32 && shape.ResultType == shape.CType &&
         !shape.saturatingAccumulation;
}

}  // namespace

Features::Features(vk::PhysicalDevice physical, std::uint32_t queue_family)
    : physical_(physical),
      queue_family_(queue_family),
      offered_extensions_(must(physical.enumerateDeviceExtensionProperties(), "list extensions")) {
  vulkan12_.bufferDeviceAddress = true;
  vulkan12_.timelineSemaphore = true;
  // A driver over another API, such as MoltenVK, serves only those who turn this on.
  if (offers(kPortabilitySubset)) extensions_.push_back(kPortabilitySubset);
  find_limits();
  if (!tries_every_path()) failed_ = failed_paths(traits_.driver_digest);
  find_types();
  find_subgroups();
  find_matrices();
  find_images();
  find_memory();
  lower_limits(setting("PUMICE_LIMITS"), capabilities_, traits_);
}

vk::Device Features::create_device() const {
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{
      .queueFamilyIndex = queue_family_, .queueCount = 1, .pQueuePriorities = &priority};
  return must(physical_.createDevice(
                  {.pNext = &core_,
                   .queueCreateInfoCount = 1,
                   .pQueueCreateInfos = &queue,
                   .enabledExtensionCount = static_cast<std::uint32_t>(extensions_.size()),
                   .ppEnabledExtensionNames = extensions_.data()}),
              "open the device");
}

bool Features::allowed(std::string_view name) const {
  return !is_disabled(name) && !is_disabled("optional") && !failed_.contains(name);
}

bool Features::offers(std::string_view extension) const {
  return std::ranges::any_of(offered_extensions_, [&](const vk::ExtensionProperties& offered) {
    return extension == offered.extensionName.data();
  });
}

template <class Properties>
Properties Features::properties() const {
  Properties wanted;
  vk::PhysicalDeviceProperties2 head{.pNext = &wanted};
  physical_.getProperties2(&head);
  return wanted;
}

template <class Offered>
Offered Features::features() const {
  Offered wanted;
  vk::PhysicalDeviceFeatures2 head{.pNext = &wanted};
  physical_.getFeatures2(&head);
  return wanted;
}

template <class Enabled>
void Features::enable(const char* extension, Enabled& enabled) {
  extensions_.push_back(extension);
  enabled.pNext = std::exchange(core_.pNext, &enabled);
}

void Features::find_limits() {
  vk::PhysicalDeviceDriverProperties driver;
  vk::PhysicalDeviceProperties2 head{.pNext = &driver};
  physical_.getProperties2(&head);
  const vk::PhysicalDeviceProperties& device = head.properties;
  const vk::PhysicalDeviceLimits& limits = device.limits;
  traits_.quirks = quirks_of(static_cast<std::uint32_t>(driver.driverID), device.driverVersion);
  traits_.software = device.deviceType == vk::PhysicalDeviceType::eCpu;
  traits_.timestamp_ns = limits.timestampComputeAndGraphics ? limits.timestampPeriod : 0;
  traits_.largest_grid = limits.maxComputeWorkGroupCount;
  traits_.driver_digest = (Hasher() << device.vendorID << device.deviceID << device.driverVersion
                                    << hash_bytes(device.pipelineCacheUUID.data(), vk::UuidSize))
                              .digest();
  capabilities_.cores = count_cores();
  traits_.submission_work = default_submission_work(capabilities_.cores, traits_.software);
  if (is_disabled("optional")) return;

  capabilities_.subgroup_size = properties<vk::PhysicalDeviceSubgroupProperties>().subgroupSize;
  capabilities_.max_threads =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  capabilities_.shared_bytes = limits.maxComputeSharedMemorySize;
  capabilities_.push_words = std::min(limits.maxPushConstantsSize / 4, kMostPushWords);
}

void Features::find_types() {
  const vk::PhysicalDeviceFeatures core = physical_.getFeatures();
  const auto vulkan11 = features<vk::PhysicalDeviceVulkan11Features>();
  const auto vulkan12 = features<vk::PhysicalDeviceVulkan12Features>();
  const auto controls = properties<vk::PhysicalDeviceFloatControlsProperties>();

  capabilities_.int64 = core.shaderInt64 && allowed("int64");
  capabilities_.int64_atomics =
      capabilities_.int64 && vulkan12.shaderBufferInt64Atomics && allowed("int64_atomics");
  capabilities_.float64 = core.shaderFloat64 && allowed("float64");
  capabilities_.float16 =
      vulkan12.shaderFloat16 && controls.shaderRoundingModeRTEFloat16 && allowed("float16");
  capabilities_.storage8 = vulkan12.storageBuffer8BitAccess && allowed("storage8");
  capabilities_.storage16 = vulkan11.storageBuffer16BitAccess && allowed("storage16");
  capabilities_.float_controls =
      controls.shaderSignedZeroInfNanPreserveFloat32 && allowed("float_controls");

  core_.features.shaderInt64 = capabilities_.int64;
  core_.features.shaderFloat64 = capabilities_.float64;
  core_.features.shaderInt16 = core.shaderInt16 && allowed("int16");
  vulkan11_.storageBuffer16BitAccess = capabilities_.storage16;
  vulkan12_.shaderBufferInt64Atomics = capabilities_.int64_atomics;
  vulkan12_.storageBuffer8BitAccess = capabilities_.storage8;
  vulkan12_.shaderFloat16 = capabilities_.float16;
  vulkan12_.shaderInt8 = vulkan12.shaderInt8 && allowed("int8");
  vulkan12_.shaderSubgroupExtendedTypes = vulkan12.shaderSubgroupExtendedTypes;
}

void Features::find_subgroups() {
  // Without size control, some drivers run another size than they report.
  if (!allowed("subgroups") || !offers(vk::EXTSubgroupSizeControlExtensionName)) return;

  using enum vk::SubgroupFeatureFlagBits;
  constexpr auto kNeeded = eBasic | eVote | eArithmetic | eBallot | eShuffle | eShuffleRelative;
  constexpr auto kCompute = vk::ShaderStageFlagBits::eCompute;
  const auto subgroups = properties<vk::PhysicalDeviceSubgroupProperties>();
  const auto sizes = properties<vk::PhysicalDeviceSubgroupSizeControlProperties>();
  const auto control = features<vk::PhysicalDeviceSubgroupSizeControlFeatures>();
  const bool variable = sizes.minSubgroupSize != sizes.maxSubgroupSize;
  const bool can_pin = control.subgroupSizeControl && (sizes.requiredSubgroupSizeStages & kCompute);
  if (!(subgroups.supportedStages & kCompute) ||
      (subgroups.supportedOperations & kNeeded) != kNeeded || !control.computeFullSubgroups ||
      (variable && !can_pin)) {
    return;
  }

  capabilities_.subgroups = true;
  traits_.variable_subgroups = variable;
  if (variable) {
    capabilities_.max_threads = std::min<std::uint64_t>(
        capabilities_.max_threads,
        std::uint64_t{sizes.maxComputeWorkgroupSubgroups} * subgroups.subgroupSize);
  }
  subgroup_control_ = control;
  enable(vk::EXTSubgroupSizeControlExtensionName, subgroup_control_);
}

void Features::find_matrices() {
  const auto vulkan12 = features<vk::PhysicalDeviceVulkan12Features>();
  if (!capabilities_.subgroups || !capabilities_.float16 || !allowed("cooperative_matrices") ||
      !vulkan12.vulkanMemoryModel || !offers(vk::KHRCooperativeMatrixExtensionName) ||
      !features<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>().cooperativeMatrix) {
    return;
  }
  vulkan12_.vulkanMemoryModel = true;
  vulkan12_.vulkanMemoryModelDeviceScope = vulkan12.vulkanMemoryModelDeviceScope;
  traits_.allows_quad_matrices = allowed("quad_matrices");
  matrices_.cooperativeMatrix = true;
  enable(vk::KHRCooperativeMatrixExtensionName, matrices_);
  if (offers(vk::KHRShaderBfloat16ExtensionName) && allowed("bfloat16")) {
    bfloat16_ = features<vk::PhysicalDeviceShaderBfloat16FeaturesKHR>();
    enable(vk::KHRShaderBfloat16ExtensionName, bfloat16_);
  }

  for (const auto& shape : must(physical_.getCooperativeMatrixPropertiesKHR(), "list matrices")) {
    const bool half = shape.AType == vk::ComponentTypeKHR::eFloat16;
    const bool brain =
        shape.AType == vk::ComponentTypeKHR::eBfloat16 && bfloat16_.shaderBFloat16CooperativeMatrix;
    if (!sums_in_float32(shape) || !(half || brain)) continue;
    capabilities_.cooperative_matrices.push_back(
        {static_cast<int>(shape.MSize), static_cast<int>(shape.NSize),
         static_cast<int>(shape.KSize), half ? DType::Float16 : DType::BFloat16});
  }
}

void Features::find_images() {
  const std::string_view storage = setting("PUMICE_STORAGE");
  check(storage.empty() || storage == "images" || storage == "buffers", Fault::Value,
        "PUMICE_STORAGE must be images or buffers, got {:?}", storage);
  const bool is_wanted =
      storage.empty() ? traits_.quirks.prefers_images || tries_every_path() : storage == "images";
  if (!is_wanted || !allowed("images")) return;
  traits_.needs_images = storage == "images";

  const auto vulkan12 = features<vk::PhysicalDeviceVulkan12Features>();
  if (!physical_.getFeatures().shaderSampledImageArrayDynamicIndexing ||
      !vulkan12.runtimeDescriptorArray || !vulkan12.descriptorBindingPartiallyBound ||
      !vulkan12.descriptorBindingSampledImageUpdateAfterBind ||
      !vulkan12.descriptorBindingUpdateUnusedWhilePending) {
    return;
  }
  capabilities_.image_bytes = most_image_bytes(physical_);
  core_.features.shaderSampledImageArrayDynamicIndexing = true;
  vulkan12_.runtimeDescriptorArray = true;
  vulkan12_.descriptorBindingPartiallyBound = true;
  vulkan12_.descriptorBindingSampledImageUpdateAfterBind = true;
  vulkan12_.descriptorBindingUpdateUnusedWhilePending = true;
}

void Features::find_memory() {
  // Drivers that report no limit still fail on a buffer of 4 GiB.
  traits_.largest_allocation =
      std::min(properties<vk::PhysicalDeviceMaintenance3Properties>().maxMemoryAllocationSize,
               (vk::DeviceSize{4} << 30) - (2 << 20));
  // A discrete GPU's mappable memory is scarce, and very slow to read.
  const bool is_integrated =
      physical_.getProperties().deviceType == vk::PhysicalDeviceType::eIntegratedGpu;
  traits_.unified_memory = (is_integrated || traits_.software) && allowed("unified_memory");
  traits_.memory_budget = offers(vk::EXTMemoryBudgetExtensionName);
  if (traits_.memory_budget) extensions_.push_back(vk::EXTMemoryBudgetExtensionName);

  const vk::QueueFlags queue = physical_.getQueueFamilyProperties()[queue_family_].queueFlags;
  // An image cannot span the pieces of a sparse buffer.
  traits_.sparse_binding = physical_.getFeatures().sparseBinding &&
                           capabilities_.image_bytes == 0 &&
                           (queue & vk::QueueFlagBits::eSparseBinding) && allowed("sparse_binding");
  core_.features.sparseBinding = traits_.sparse_binding;
}

int Features::count_cores() const {
  if (offers(vk::NVShaderSmBuiltinsExtensionName)) {
    return properties<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>().shaderSMCount;
  }
  if (offers(vk::AMDShaderCoreProperties2ExtensionName)) {
    return properties<vk::PhysicalDeviceShaderCoreProperties2AMD>().activeComputeUnitCount;
  }
  if (offers(vk::ARMShaderCoreBuiltinsExtensionName)) {
    return properties<vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM>().shaderCoreCount;
  }
  return Capabilities().cores;
}

}  // namespace pumice::gpu
