// Convolution, for the composites that are made of it.
#pragma once

#include <optional>

#include "ops/registry.h"

namespace pumice::ops {

// aten::convolution.
Value convolution(const Value& input, const Value& weight, const std::optional<Value>& bias,
                  const Ints& stride, const Ints& padding, const Ints& dilation, bool transposed,
                  const Ints& output_padding, std::int64_t groups);

}  // namespace pumice::ops
