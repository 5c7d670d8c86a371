// Times a planner's candidates on the device, and keeps the winners in the disk cache.
#pragma once

#include <memory>

#include "gpu/device.h"
#include "kernels/tuner.h"

namespace pumice::graph {

// With `times`, it finds the winners that it does not know. Null if it would have nothing to say.
std::unique_ptr<kernels::Tuner> make_tuner(gpu::Device& device, bool times);

}  // namespace pumice::graph
