// A bounded cache from signatures to plans, safe to call from any thread.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/hash.h"
#include "runtime/signature.h"

namespace pumice::runtime {

// Keeps two generations. When the young one is full the old one is dropped, so a plan lives as
// long as it is used, and a hit moves nothing.
template <class Entry>
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : generation_size_(capacity / 2) {}

  // `make` returns a std::shared_ptr<Entry>. It runs unlocked, since it may compile shaders.
  template <class Make>
  std::shared_ptr<Entry> find_or_make(const Signature::Words& words, const Make& make) {
    const Key key(words.data(), words.size());
    std::unique_lock lock(mutex_);
    if (const auto found = young_.find(key); found != young_.end()) return found->second;

    const auto found = old_.find(key);
    std::shared_ptr<Entry> entry = found != old_.end() ? found->second : nullptr;
    if (!entry) {
      lock.unlock();
      entry = make();
      lock.lock();
    }
    if (young_.size() >= generation_size_) old_ = std::exchange(young_, {});
    young_.emplace(std::vector(key.begin(), key.end()), entry);
    return entry;
  }

 private:
  using Key = std::span<const std::int64_t>;
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(Key key) const { return hash_bytes(key.data(), key.size_bytes()); }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(Key a, Key b) const { return std::ranges::equal(a, b); }
  };
  using Map = std::unordered_map<std::vector<std::int64_t>, std::shared_ptr<Entry>, Hash, Equal>;

  std::size_t generation_size_;
  std::mutex mutex_;
  Map young_;
  Map old_;
};

}  // namespace pumice::runtime
