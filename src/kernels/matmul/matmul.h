// The matmul family: a batch of matrix products, in any layout.
#pragma once

#include "kernels/matmul/product.h"

namespace pumice::kernels {

// `a` is [batch..., m, k] and `b` is [batch..., k, n]. Their elements have 16 bits or more.
Product matmul_product(const Body& a, const Body& b, const Body& result);

}  // namespace pumice::kernels
