// The device's random number generators. Each holds a runtime::RandomState.
#pragma once

#include <ATen/core/Generator.h>

#include "runtime/random_state.h"

namespace pumice::aten {

at::Generator make_generator(int device);

// This does not start Vulkan, so seeding is safe in a process that will fork or has forked.
const at::Generator& default_generator(int device);

// Refuses the generator of another kind of device.
runtime::RandomState& state_of(const at::Generator& generator);

// Advances a device generator, and returns a CPU generator that depends only on its old state.
at::Generator draw_cpu_generator(const at::Generator& generator);

}  // namespace pumice::aten
