// The compact primitive: the elements that a mask picks.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// The first `count` elements of `x` whose mask, of the same sizes, is true, in row-major order. If
// there are fewer, a signed integer gives -1 for the rest.
Value compact(const Value& x, const Value& mask, std::int64_t count);

}  // namespace pumice::graph
