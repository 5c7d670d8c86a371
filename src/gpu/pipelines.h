// A device's compiled kernels, in memory and on disk.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/disk_cache.h"

namespace pumice::gpu {

class Pipeline {
 public:
  vk::Pipeline handle() const { return handle_; }

 private:
  friend class Pipelines;

  std::mutex building_;
  vk::Pipeline handle_;
};

class Pipelines {
 public:
  explicit Pipelines(const Context& context)
      : context_(context), disk_(DiskCache::default_folder()) {}

  const Pipeline& get(std::uint64_t key, const std::function<ShaderSource()>& source);
  // Whether it has been asked for.
  bool has(std::uint64_t key);

 private:
  vk::Pipeline build(const ShaderSource& source) const;

  const Context& context_;
  DiskCache disk_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Pipeline> pipelines_;
};

}  // namespace pumice::gpu
