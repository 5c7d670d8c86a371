// The compact primitive: where the true elements of a mask are.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// The row-major positions of the first `count` true elements, as int32. After the last come -1s.
Value compact(const Value& mask, std::int64_t count);

}  // namespace pumice::graph
