// The convolution primitive.
#pragma once

#include "graph/graph.h"
#include "kernels/conv/conv.h"

namespace pumice::graph {

using kernels::ConvGeometry;

// Convolves `image` with a `weight` of the same dtype, both in PyTorch's shapes and in any layout.
// The result has `sizes`, with its dims nested in `order`. It is widened, as that of `matmul` is.
// It is quickest when image and result are channels-last, and the weight is in `weight_order`.
Value convolve(const Value& image, const Value& weight, const ConvGeometry& geometry,
               std::int64_t groups, const Shape& sizes, const Dims& order);

// Whether copying an operand into its quickest layout costs less than it saves, in a single call.
struct Repacking {
  bool image;
  bool weight;
};
Repacking worth_repacking(const Value& image, const Value& weight, const ConvGeometry& geometry,
                          std::int64_t groups, const Shape& sizes);

// The nesting of a weight's dims that kernels read fastest, for a channels-last image.
Dims weight_order(const Shape& weight, std::int64_t groups, bool transposed);

}  // namespace pumice::graph
