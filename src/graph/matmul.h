// The matmul primitive.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// [batch..., m, k] times [batch..., k, n], of one dtype and with batch dims that broadcast. The
// result is contiguous and widened: maps on it, and the cast that rounds it, fuse into the kernel.
// It is quickest when K is the innermost dim of both.
Value matmul(const Value& a, const Value& b);

Value transpose_last(const Value& x);

// A copy with its dims nested in `order`, in which zeros extend the innermost to whole chunks.
Value in_whole_chunks(const Value& x, const Dims& order);

// A value in a dtype that the product kernels read: narrow integers are widened.
Value as_factor(const Value& x);

}  // namespace pumice::graph
