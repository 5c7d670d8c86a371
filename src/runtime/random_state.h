// What a generator of random numbers holds. It lives on the host, and reaches kernels as scalars of
// the call, so new numbers need no new plan.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

namespace pumice::runtime {

class Signature;

// Safe to use from many threads at once.
class RandomState {
 public:
  struct Key {
    std::uint64_t seed;
    std::uint64_t offset = 0;  // the number of draws so far
  };

  explicit RandomState(Key key) : key_(key) {}

  Key get() const;
  void set(Key key);

  // Gives the key of the first of some draws, and moves past them.
  Key advance(int draws);
  // Does so for a call whose graph makes that many, and adds its scalars.
  void supply(int draws, Signature& signature);

 private:
  mutable std::mutex mutex_;
  Key key_;
};

// The state that programs use, and operators that are given no other. It is seeded unpredictably at
// first. Neither function starts Vulkan.
std::shared_ptr<RandomState> default_random_state(int device);
void seed_default_random_states(std::uint64_t seed);

}  // namespace pumice::runtime
