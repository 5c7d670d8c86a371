// The GPUs of this machine. Vulkan starts on the first call.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gpu/buffer.h"
#include "gpu/capabilities.h"
#include "gpu/stream.h"

namespace pumice::gpu {

struct DeviceInfo {
  std::string name;
  std::string driver;
  bool software;
  std::uint64_t memory_bytes;
};

// The usable devices, best first, or those that PUMICE_DEVICE names. Empty if there is none.
const std::vector<DeviceInfo>& devices();

struct ShaderSource {
  std::string name;  // for errors and profiles
  // Compute GLSL. `#include "path"` reads shader_file(path).
  std::string text;
};

struct MemoryStats {
  std::uint64_t allocated, peak_allocated;  // bytes in live buffers
  std::uint64_t reserved, peak_reserved;    // bytes held from the driver
  std::uint64_t driver_allocations;
};

class Device {
 public:
  // Opens devices()[index] on first use, for the life of the process. Throws Fault::Device, with
  // the cause and the remedy, if there is no such device.
  static Device& get(int index);

  int index() const;
  const Capabilities& capabilities() const;
  Stream& stream();

  // From the caching allocator. Throws Fault::OutOfMemory.
  BufferPtr allocate(std::uint64_t bytes);
  void empty_cache();
  MemoryStats memory_stats() const;
  void reset_peak_memory_stats();

  // The pipeline of this key. On its first use, `source` is called and compiled, through the disk
  // cache. Threads may compile different keys at once.
  const Pipeline& pipeline(std::uint64_t key, const std::function<ShaderSource()>& source);
  bool has_pipeline(std::uint64_t key);

  // For this folder alone.
  const Context& context() const;

 private:
  explicit Device(int index);
  ~Device();

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pumice::gpu
