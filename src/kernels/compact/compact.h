// The compact family: lists the elements that a mask picks.
#pragma once

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Result 0 of the vector `output` is each element of `source` whose `mask` is true, in row-major
// order. After the last, all its bits are set. The two inputs have the same logical sizes.
void plan_compact(Launches& launches, const Body& mask, const Body& source, const Body& output);

}  // namespace pumice::kernels
