// Random arrays. Each is a map, and fuses like one.
//
// An element depends only on the key and on its row-major position, so strides, fusion and the
// device do not change it.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace pumice::graph {

// Two int64 values with one element each, which may be parameters or lie in memory. Each draw needs
// an offset of its own.
struct RandomKey {
  Value seed;
  Value offset;
};

// The key of the graph's next draw, which each call takes from its generator.
RandomKey next_key(Graph& graph);

// How many keys have been taken. A call's scalars must end with their offsets, the last one first,
// and then the seed: see runtime/random_state.h.
int count_draws(const Graph& graph);

// From 0 to below 1, in float32 or float64.
Value uniform(const RandomKey& key, const Shape& sizes, DType dtype = DType::Float32);
// In float32, with mean 0 and variance 1.
Value normal(const RandomKey& key, const Shape& sizes);
// In float32, with mean 1, and never 0.
Value exponential(const RandomKey& key, const Shape& sizes);

// Any int64.
Value random_bits(const RandomKey& key, const Shape& sizes);
// An int64 from 0 to below `range`, which broadcasts to the sizes.
Value random_below(const RandomKey& key, const Shape& sizes, const Value& range);

}  // namespace pumice::graph
