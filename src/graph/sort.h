// The sort and search primitives.
#pragma once

#include "graph/graph.h"
#include "kernels/sort/search.h"
#include "kernels/sort/sort.h"

namespace pumice::graph {

using kernels::Side;
using kernels::Sort;

struct Sorted {
  Value values;
  Value positions;  // where each lay along the dim
};

// A stable sort of a value of any dtype with at least one dim. The results' dims nest in `order`,
// or else row-major.
//
//   const auto [best, tokens] = sort(logits, {.dim = 1, .count = 50, .descending = true});
Sorted sort(const Value& x, const Sort& how, DType positions = DType::Int64, Dims order = {});

// For each of `wanted`, the int32 place at which it would go into its row of `sorted`. Rows lie
// along the last dim, and the other dims of `sorted` broadcast to those of `wanted`.
Value search(const Value& sorted, const Value& wanted, Side side);

// Widened, with infinity for NaN, since a search needs an order in which every element has a place.
Value searchable(const Value& sorted);

}  // namespace pumice::graph
