// What ATen's fused optimizers and its gradient scaler do to one tensor of their lists.
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

// "adam", "sgd", "unscale" and "update_scale". They write their arguments and return nothing. Their
// schemas are not ATen's, so they are apart from the other operators.
const Registry& optimizer_steps();

}  // namespace pumice::ops
