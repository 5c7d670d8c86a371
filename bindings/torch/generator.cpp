#include "generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/PhiloxRNGEngine.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "device.h"

namespace pumice::aten {
namespace {

using runtime::RandomState;

class Generator final : public c10::GeneratorImpl {
 public:
  Generator(int device, std::shared_ptr<RandomState> state)
      : GeneratorImpl(torch_device(device), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        state_(std::move(state)) {}

  RandomState& state() const { return *state_; }

  std::uint64_t current_seed() const override { return state_->get().seed; }
  void set_current_seed(std::uint64_t seed) override { state_->set({seed}); }
  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return current_seed();
  }

  std::uint64_t get_offset() const override { return state_->get().offset; }
  void set_offset(std::uint64_t offset) override { state_->set({current_seed(), offset}); }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const RandomState::Key key = state_->get();
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof key}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &key, sizeof key);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    RandomState::Key key{};
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof key, "a vulkan generator's state has ", sizeof key,
                " bytes, got ", bytes.numel());
    std::memcpy(&key, bytes.data(), sizeof key);
    state_->set(key);
  }

 private:
  Generator* clone_impl() const override {
    return new Generator(device().index(), std::make_shared<RandomState>(state_->get()));
  }

  std::shared_ptr<RandomState> state_;
};

}  // namespace

at::Generator make_generator(int device) {
  return at::make_generator<Generator>(
      device, std::make_shared<RandomState>(RandomState::Key{c10::default_rng_seed_val}));
}

const at::Generator& default_generator(int device) {
  static std::mutex mutex;
  static auto& generators = *new std::map<int, at::Generator>;
  const std::scoped_lock lock(mutex);
  at::Generator& generator = generators[device];
  if (!generator.defined()) {
    generator = at::make_generator<Generator>(device, runtime::default_random_state(device));
  }
  return generator;
}

RandomState& state_of(const at::Generator& generator) {
  TORCH_CHECK(generator.device().type() == kDeviceType,
              "Expected a 'vulkan' device type for generator but found '",
              generator.device().type(), "'");
  return generator.get<Generator>()->state();
}

at::Generator draw_cpu_generator(const at::Generator& generator) {
  const auto [seed, offset] = state_of(generator).advance(1);
  // Fill the twister's whole state: its seed has 32 bits, so seeds would repeat in a long run.
  at::mt19937 twister;
  at::mt19937_data_pod data = twister.data();
  std::ranges::generate(data.state_, at::Philox4_32(seed, offset));
  twister.set_data(data);

  at::Generator result = at::detail::createCPUGenerator();
  result.get<at::CPUGeneratorImpl>()->set_engine(twister);
  return result;
}

}  // namespace pumice::aten
