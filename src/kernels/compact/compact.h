// The compact family: lists the positions of a mask's true elements.
#pragma once

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Result 0 of the vector `output` is the row-major position of each true values[0] of `mask` in
// turn, and then -1.
void plan_compact(Launches& launches, const Body& mask, const Body& output);

}  // namespace pumice::kernels
