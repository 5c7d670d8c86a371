// Vulkan-Hpp as this folder uses it: loaded at run time, with failures turned into Error.
#pragma once

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_DISPATCH_LOADER_DYNAMIC 1
#define VULKAN_HPP_NO_EXCEPTIONS
#define VULKAN_HPP_ASSERT_ON_RESULT(ok) static_cast<void>(ok)
// These halve the time that the header takes to compile.
#define VULKAN_HPP_NO_CONSTRUCTORS
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SMART_HANDLE
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VULKAN_HPP_NO_TO_STRING

#include <utility>
#include <vulkan/vulkan.hpp>

#include "gpu/fork.h"

namespace pumice::gpu {

inline bool is_out_of_memory(vk::Result result) {
  return result == vk::Result::eErrorOutOfHostMemory ||
         result == vk::Result::eErrorOutOfDeviceMemory;
}

// Throws unless the call succeeded. `action` completes "Vulkan could not ...".
void must(vk::Result result, const char* action);

template <class T>
T must(vk::ResultValue<T> outcome, const char* action) {
  must(outcome.result, action);
  return std::move(outcome.value);
}

// Destroys a handle at the end of its life.
template <class Handle>
class Owned {
 public:
  Owned() = default;
  Owned(vk::Device device, Handle handle) : device_(device), handle_(handle) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    // A forked child's handles are its parent's.
    if (handle_ && !is_forked()) device_.destroy(handle_);
  }

  const Handle& operator*() const { return handle_; }

 private:
  vk::Device device_;
  Handle handle_;
};

}  // namespace pumice::gpu
