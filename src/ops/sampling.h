// Reading a tensor at computed places, and weighted sums of what is read: the parts of padding,
// resizing and grid sampling. Places are int32, and broadcast with the tensor's other dims.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ops/registry.h"

namespace pumice::ops {

// 0, 1, ..., count - 1 along one dim of `rank` dims.
Value places(Graph& graph, std::int64_t count, std::int64_t dim, std::int64_t rank);

// An int32 that is not baked into the shader.
Value whole_number(Graph& graph, std::int64_t value);

// Reads dims[i] at indices[i], which is in range.
Value look_up(const Value& x, const Dims& dims, const Values& indices);

// The nearest index that is in range.
inline Expr clamped_index(const Expr& index, const Expr& size) {
  return minimum(maximum(index, 0), size - 1);
}

// The weight of a sample at this distance in Keys's cubic convolution, and its derivative.
Expr cubic_weight(const Expr& distance, double sharpness);
Expr cubic_slope(const Expr& distance, double sharpness);

// Where the weight is 0, not even a NaN counts.
inline Expr weighted(const Expr& x, const Expr& weight) {
  return where(weight == 0, 0, widen(x) * weight);
}

struct Tap {
  Value index;   // in range
  Value weight;  // of the widened dtype
};

struct Filter {
  std::int64_t dim;
  std::int64_t taps;
  // Tap number k. If there are many, k holds them all, along a new outermost dim. The weight
  // may always do so.
  std::function<Tap(const Value& k)> tap;
};

// The sum, over each choice of one tap from every filter, of the element that they pick times
// their weights. It is widened. Only the first filter may have many taps.
Value filtered(const Value& x, std::span<const Filter> filters);
inline Value filtered(const Value& x, const Filter& filter) { return filtered(x, {&filter, 1}); }

// A tap that has no weight where `index` is outside the size.
Tap tap_within(const Value& index, std::int64_t size, const Value& weight);

}  // namespace pumice::ops
