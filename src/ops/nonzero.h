// Finds the elements of a tensor that are not zero, in row-major order.
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

// A 0-d integer. A lowering whose sizes depend on it must read it back.
Value count_true(const Value& x);

// The row-major positions of the first `count` of them, as int32, with -1 once there are no more.
Value true_positions(const Value& x, std::int64_t count);

// For each dim, the coordinates of row-major positions.
Values coordinates_of(Value positions, const Shape& sizes);

}  // namespace pumice::ops
