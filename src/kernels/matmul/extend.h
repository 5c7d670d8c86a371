// The copy of a factor whose lines are not whole chunks.
#pragma once

#include "kernels/shader.h"

namespace pumice::kernels {

// Both bodies have the same lines, along their last dim. Zeros extend the result's to whole chunks.
void plan_extension(Launches& launches, const Body& source, const Body& result);

}  // namespace pumice::kernels
