// Products with a quantized weight, which quantized.glsl decodes on its way to the multipliers.
#pragma once

#include "kernels/matmul/product.h"

namespace pumice::kernels {

// `rows` is [m, k], `codes` [n, the bytes of k codes] and `scales` [n, groups]. A group is a
// multiple of 8 codes.
Product quantized_product(const Body& rows, const Body& codes, const Body& scales,
                          const Body& result);

// Fills the holes of quantized.glsl, for such a product with rows of this dtype.
void bind_codes(Shader& shader, const Product& product, DType dtype);

}  // namespace pumice::kernels
