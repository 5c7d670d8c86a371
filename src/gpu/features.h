// Finds what a device offers, less what is hidden or has failed, and turns exactly that on.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/capabilities.h"
#include "gpu/quirks.h"
#include "gpu/vulkan.h"

namespace pumice::gpu {

// What the rest of this folder needs to know of a device, beyond its Capabilities.
struct Traits {
  Quirks quirks;
  bool software = false;
  bool unified_memory = false;  // device memory is the host's, and worth mapping
  bool allows_quad_matrices = false;
  bool memory_budget = false;
  bool sparse_binding = false;
  bool needs_images = false;        // the user has asked for them
  bool variable_subgroups = false;  // a pipeline must ask for Capabilities::subgroup_size
  float timestamp_ns = 0;           // a tick, or 0 without timestamps
  std::uint64_t largest_allocation = 0;
  std::uint64_t submission_work = 0;  // at most, as Dispatch counts it
  std::array<std::uint32_t, 3> largest_grid{};
  std::uint64_t driver_digest = 0;  // changes whenever compiled pipelines go stale
};

class Features {
 public:
  Features(vk::PhysicalDevice physical, std::uint32_t queue_family);
  Features(const Features&) = delete;

  const Capabilities& capabilities() const { return capabilities_; }
  const Traits& traits() const { return traits_; }

  // A device with these features on, and one queue.
  vk::Device create_device() const;

 private:
  bool allowed(std::string_view name) const;
  bool offers(std::string_view extension) const;
  template <class Properties>
  Properties properties() const;
  template <class Offered>
  Offered features() const;
  template <class Enabled>
  void enable(const char* extension, Enabled& enabled);

  void find_limits();
  void find_types();
  void find_subgroups();
  void find_matrices();
  void find_images();
  void find_memory();
  int count_cores() const;

  vk::PhysicalDevice physical_;
  std::uint32_t queue_family_;
  std::vector<vk::ExtensionProperties> offered_extensions_;
  Capabilities capabilities_;
  Traits traits_;
  std::set<std::string, std::less<>> failed_;  // in `pumice selftest`

  // What to turn on. The structs are chained from `core_`.
  std::vector<const char*> extensions_;
  vk::PhysicalDeviceVulkan11Features vulkan11_;
  vk::PhysicalDeviceVulkan12Features vulkan12_{.pNext = &vulkan11_};
  vk::PhysicalDeviceFeatures2 core_{.pNext = &vulkan12_};
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroup_control_;
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices_;
  vk::PhysicalDeviceShaderBfloat16FeaturesKHR bfloat16_;
};

}  // namespace pumice::gpu
