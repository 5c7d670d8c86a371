// A device's compiled kernels, in memory and on disk.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/disk_cache.h"

namespace pumice::gpu {

class Pipeline {
 public:
  vk::Pipeline handle() const { return *handle_; }
  // Whether its grid may be dispatched in rows.
  bool is_divisible() const { return is_divisible_; }

 private:
  friend class Pipelines;

  std::mutex building_;
  Owned<vk::Pipeline> handle_;
  bool is_divisible_ = false;
};

class Pipelines {
 public:
  explicit Pipelines(const Context& context)
      : context_(context), disk_(DiskCache::default_folder()) {}

  using Source = std::function<ShaderSource()>;

  // It lasts as long as the device.
  const Pipeline& get(std::uint64_t key, const Source& source);
  // It lasts at least as long as the pointer.
  std::shared_ptr<const Pipeline> share(std::uint64_t key, const Source& source, bool is_divisible);
  // Whether it has been asked for.
  bool has(std::uint64_t key);

  // Drops old pipelines that no plan holds, and memory that compiling has left behind.
  void trim();

 private:
  struct Entry {
    std::shared_ptr<Pipeline> pipeline = std::make_shared<Pipeline>();
    std::uint64_t last_request = 0;
    bool is_pinned = false;
  };

  std::shared_ptr<Pipeline> find(std::uint64_t key, bool pins);
  void complete(Pipeline& pipeline, const Source& source, bool is_divisible);
  Owned<vk::Pipeline> build(const ShaderSource& source, bool is_divisible) const;

  const Context& context_;
  DiskCache disk_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Entry> entries_;
  std::uint64_t requests_ = 0;
  bool has_grown_ = false;                           // since it was trimmed
  std::chrono::steady_clock::duration compiling_{};  // since free memory was released
};

}  // namespace pumice::gpu
