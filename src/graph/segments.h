// The segment primitive: reductions over stretches of a dim whose bounds are data.
#pragma once

#include "graph/builder.h"

namespace pumice::graph {

// All are int32, and lie along their last dim.
struct Stretches {
  Value starts;
  Value ends;
  Value keys;  // for each element: ascending, and equal all through a stretch
};

// Combines each stretch of `x`, which has a widened dtype, along `dim`. An empty one gives the
// identity. The stretches must be in range, and their other dims broadcast to those before `dim`.
Value reduce_stretches(Reduction reduction, const Value& x, std::int64_t dim,
                       const Stretches& stretches);

}  // namespace pumice::graph
