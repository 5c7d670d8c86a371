// The lattice primitive.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// See kernels/lattice/lattice.h. The bool `skips` broadcast to the scores. The result is
// contiguous.
Value path_totals(const Value& scores, const Value& skips);

}  // namespace pumice::graph
