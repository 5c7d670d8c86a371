// Layers with quantized weights, whose layout graph/quantized.h gives. These check their arguments.
#pragma once

#include <optional>

#include "graph/quantized.h"
#include "ops/registry.h"

namespace pumice::ops {

// As `linear`. The result has the input's dtype.
Value quantized_linear(const Value& input, const Value& codes, const Value& scales,
                       const std::optional<Value>& bias);

// As `embedding`. The result has the scales' dtype.
Value quantized_embedding(const Value& codes, const Value& scales, const Value& indices);

}  // namespace pumice::ops
