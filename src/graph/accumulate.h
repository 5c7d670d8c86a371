// Scatters that combine the values which meet in one place. They use no float atomics, so their
// results have the same bits on every run.
#pragma once

#include "graph/builder.h"
#include "graph/places.h"

namespace pumice::graph {

struct Accumulation {
  Reduction reduction = Reduction::Sum;
  bool includes_self = true;  // whether a place's old value is one of its terms
  bool averages = false;      // whether a sum is divided by its number of terms, flooring integers
  std::optional<Value> scale{};  // a number that multiplies each new term of a sum
};

// `x` with each of `values`, which broadcast to the selection, combined into its place in the
// widened dtype. A place that no index picks keeps its value. To start from zeros:
//
//   accumulate_at(full(graph, sizes, 0, dtype), Places::along(dim, index), values)
Value accumulate_at(const Value& x, const Places& places, const Value& values,
                    const Accumulation& how = {});

}  // namespace pumice::graph
