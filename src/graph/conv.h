// The convolution primitive.
#pragma once

#include "graph/graph.h"
#include "kernels/conv/conv.h"

namespace pumice::graph {

using kernels::ConvGeometry;

// Convolves `image` with a `weight` and adds a `bias`, all of one dtype, in PyTorch's shapes and in
// any layout. The result has that dtype and `sizes`, with its dims nested in `order`. It is
// quickest when the image and the result are channels-last.
Value convolve(const Value& image, const Value& weight, const std::optional<Value>& bias,
               const ConvGeometry& geometry, std::int64_t groups, const Shape& sizes,
               const Dims& order);

}  // namespace pumice::graph
