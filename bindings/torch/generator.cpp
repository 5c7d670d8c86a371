#define TORCH_ASSERT_NO_OPERATORS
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

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(int device)
      : GeneratorImpl(torch_device(device), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  std::uint64_t current_seed() const override { return state_.seed; }
  void set_current_seed(std::uint64_t seed) override { state_ = {.seed = seed}; }
  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return state_.seed;
  }

  std::uint64_t get_offset() const override { return state_.offset; }
  void set_offset(std::uint64_t offset) override { state_.offset = offset; }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof state_}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof state_, "a vulkan generator's state has ", sizeof state_,
                " bytes, got ", bytes.numel());
    std::memcpy(&state_, bytes.data(), sizeof state_);
  }

 private:
  struct State {
    std::uint64_t seed;
    std::uint64_t offset;
  };

  Generator* clone_impl() const override {
    auto* clone = new Generator(device().index());
    clone->state_ = state_;
    return clone;
  }

  State state_{.seed = c10::default_rng_seed_val};
};

struct Defaults {
  std::mutex mutex;
  std::map<int, at::Generator> generators;
  std::uint64_t seed = c10::detail::getNonDeterministicRandom();  // for those not yet made
};

Defaults& defaults() {
  static auto* const instance = new Defaults;
  return *instance;
}

}  // namespace

at::Generator make_generator(int device) { return at::make_generator<Generator>(device); }

const at::Generator& default_generator(int device) {
  const std::scoped_lock lock(defaults().mutex);
  at::Generator& generator = defaults().generators[device];
  if (!generator.defined()) {
    generator = make_generator(device);
    generator.set_current_seed(defaults().seed);
  }
  return generator;
}

void seed_default_generators(std::uint64_t seed) {
  const std::scoped_lock lock(defaults().mutex);
  defaults().seed = seed;
  for (auto& [device, generator] : defaults().generators) {
    const std::scoped_lock generator_lock(generator.mutex());
    generator.set_current_seed(seed);
  }
}

at::Generator draw_cpu_generator(at::Generator generator) {
  TORCH_CHECK(generator.device().type() == kDeviceType,
              "Expected a 'vulkan' device type for generator but found '",
              generator.device().type(), "'");
  const std::scoped_lock lock(generator.mutex());
  // Fill the twister's whole state: its seed has 32 bits, so seeds would repeat in a long run.
  at::mt19937 twister;
  at::mt19937_data_pod data = twister.data();
  const std::uint64_t offset = generator.get_offset();
  std::ranges::generate(data.state_, at::Philox4_32(generator.current_seed(), 0, offset / 4));
  twister.set_data(data);
  generator.set_offset(offset + data.state_.size());

  at::Generator result = at::detail::createCPUGenerator();
  result.get<at::CPUGeneratorImpl>()->set_engine(twister);
  return result;
}

}  // namespace pumice::aten
