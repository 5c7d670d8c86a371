// Views of a value, which add nothing to the graph. Dims are wrapped and bounds are in range.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

Value expand(const Value& x, const Shape& sizes);
Value permute(const Value& x, const Dims& dims);
Value transpose(const Value& x, std::int64_t a, std::int64_t b);

// `count` elements of a dim, from `start`. The step may be negative.
Value narrow(const Value& x, std::int64_t dim, std::int64_t start, std::int64_t count,
             std::int64_t step = 1);
// One element of a dim, without that dim.
Value select(const Value& x, std::int64_t dim, std::int64_t index);
// Inserts a dim of size 1.
Value unsqueeze(const Value& x, std::int64_t dim);

}  // namespace pumice::graph
