// The matmul family: a batch of matrix products, in any layout.
#pragma once

#include "kernels/matmul/product.h"

namespace pumice::kernels {

// `a` is [batch..., m, k] and `b` is [batch..., k, n]. Their elements have 16 bits or more. Zeros
// may extend m, n or k to whole chunks.
Product matmul_product(const Body& a, const Body& b, const Body& result);

}  // namespace pumice::kernels
