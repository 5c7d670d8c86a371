// Times a planner's candidates on the device, and keeps the winners in the disk cache.
#pragma once

#include <memory>
#include <vector>

#include "gpu/device.h"
#include "graph/plan.h"
#include "kernels/tuner.h"

namespace pumice::graph {

// Of plans whose buffers are all temporaries. The first wins unless another beats it clearly.
int quickest(const std::vector<Plan>& plans);

// With `times`, it finds the winners that it does not know. Null if it would have nothing to say.
std::unique_ptr<kernels::Tuner> make_tuner(gpu::Device& device, bool times);

}  // namespace pumice::graph
