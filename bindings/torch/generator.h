// The device's random number generators. As on CUDA, a state is a Philox seed and offset.
#pragma once

#include <ATen/core/Generator.h>

#include <cstdint>

namespace pumice::aten {

at::Generator make_generator(int device);

// Neither of these starts Vulkan, so seeding is safe in a process that will fork or has forked.
const at::Generator& default_generator(int device);
void seed_default_generators(std::uint64_t seed);

// Advances a device generator, and returns a CPU generator that depends only on its old state.
at::Generator draw_cpu_generator(at::Generator generator);

}  // namespace pumice::aten
