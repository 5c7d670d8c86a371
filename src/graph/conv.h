// The convolution primitive.
#pragma once

#include "graph/graph.h"
#include "kernels/conv/conv.h"

namespace pumice::graph {

using kernels::ConvGeometry;

// Convolves `image` with a `weight` of the same dtype, both in PyTorch's shapes and in any layout.
// The result has `sizes`, with its dims nested in `order`. It is widened, as that of `matmul` is.
// It is quickest when the image and the result are channels-last.
Value convolve(const Value& image, const Value& weight, const ConvGeometry& geometry,
               std::int64_t groups, const Shape& sizes, const Dims& order);

}  // namespace pumice::graph
