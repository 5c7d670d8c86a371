// The bounds of `clamp` and its kin.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace pumice::ops {

enum class Bound : std::uint8_t { Lower, Upper };

// A bound that `dtype` can hold. A number past an integer dtype's range does nothing where every
// value meets it, and is an error where none does.
graph::Value bound_for(DType dtype, const graph::Value& bound, Bound side);

}  // namespace pumice::ops
