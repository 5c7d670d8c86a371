#include "runtime/random_state.h"

#include <map>
#include <random>

#include "runtime/signature.h"

namespace pumice::runtime {
namespace {

struct Defaults {
  std::mutex mutex;
  std::map<int, std::shared_ptr<RandomState>> states;
  std::uint64_t seed = std::random_device()();  // for those not yet made
};

// Never destroyed, since other threads may still run operators at exit.
Defaults& defaults() {
  static auto* const instance = new Defaults;
  return *instance;
}

}  // namespace

RandomState::Key RandomState::get() const {
  const std::scoped_lock lock(mutex_);
  return key_;
}

void RandomState::set(Key key) {
  const std::scoped_lock lock(mutex_);
  key_ = key;
}

RandomState::Key RandomState::advance(int draws) {
  const std::scoped_lock lock(mutex_);
  const Key first = key_;
  key_.offset += draws;
  return first;
}

void RandomState::supply(int draws, Signature& signature) {
  const Key first = advance(draws);
  for (int draw = draws - 1; draw >= 0; --draw)
    signature.parameters.emplace_back(first.offset + draw);
  signature.parameters.emplace_back(first.seed);
}

std::shared_ptr<RandomState> default_random_state(int device) {
  auto& [mutex, states, seed] = defaults();
  const std::scoped_lock lock(mutex);
  std::shared_ptr<RandomState>& state = states[device];
  if (!state) state = std::make_shared<RandomState>(RandomState::Key{seed});
  return state;
}

void seed_default_random_states(std::uint64_t seed) {
  const std::scoped_lock lock(defaults().mutex);
  defaults().seed = seed;
  for (const auto& [device, state] : defaults().states) state->set({seed});
}

}  // namespace pumice::runtime
