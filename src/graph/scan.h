// The scan primitive: running sums, products and extremes.
#pragma once

#include "graph/graph.h"
#include "kernels/scan/scan.h"

namespace pumice::graph {

using kernels::Scan;

// Scans a value of a widened dtype along a wrapped dim. The result is contiguous.
Value scan(Scan scan, const Value& x, std::int64_t dim);

}  // namespace pumice::graph
