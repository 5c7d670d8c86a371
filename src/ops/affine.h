// Affine quantization, in which the integer q stands for (q - zero) * scale.
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

// Of float32 values, which broadcast to the tensor that they serve.
struct Affine {
  Value scale;
  Value zero;
  Value inverse;  // of the scale
};

Affine affine(Graph& graph, double scale, std::int64_t zero);
// No zero point means zero.
Affine affine(const Value& scale, const std::optional<Value>& zero);
// The same for tensors that hold one number for each element of `sizes`.
Affine affine(const Value& scale, const std::optional<Value>& zero, const Shape& sizes);

struct IntegerRange {
  std::int64_t least;
  std::int64_t most;
};
inline constexpr IntegerRange kInt8Range{-128, 127};

// The nearest integers in the range, still as float32.
Value to_levels(const Value& x, const Affine& by, const IntegerRange& range);
// In float32.
Value dequantize(const Value& levels, const Affine& by);

}  // namespace pumice::ops
