// Weights that are stored as small integers, with a scale for each group of a row.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// An element is its code times its group's scale. Both may have any strides.
struct Quantized {
  // int8 [..., k], or uint8 [..., k / 2]: 4-bit codes plus 8, with even ones in the low bits.
  Value codes;
  // [..., groups], in a float dtype of at most 32 bits. The groups divide k.
  Value scales;

  int bits() const { return codes.dtype() == DType::UInt8 ? 4 : 8; }
  std::int64_t depth() const { return codes.size(-1) * 8 / bits(); }
  std::int64_t group() const { return depth() / scales.size(-1); }
};

// The elements, [..., k] in float32.
Value dequantize(const Quantized& weight);

// [m, k] times the transpose of a weight of [n, k]. The result is contiguous and float32, as that
// of `matmul` is. It is quickest if a group is a multiple of 32, and the codes are contiguous.
Value quantized_product(const Value& rows, const Quantized& weight);

}  // namespace pumice::graph
