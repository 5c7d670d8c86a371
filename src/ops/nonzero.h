// Finds the true elements of a mask. Their number depends on data, so it is read back.
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

// For each dim, the coordinates of the elements that are not zero, in row-major order.
Values nonzero_coordinates(const Value& x);

}  // namespace pumice::ops
