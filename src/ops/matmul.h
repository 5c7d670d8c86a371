// Matrix products, for the composites that are made of them.
#pragma once

#include <optional>

#include "ops/registry.h"

namespace pumice::ops {

// beta * addend + alpha * (a @ b), rounded once. `a` is [batch..., m, k] and `b` [batch..., k, n].
// Their batch dims broadcast, and the addend broadcasts to the contiguous result.
Value matrix_product(const Value& a, const Value& b, const std::optional<Value>& addend = {},
                     const Scalar& beta = 1, const Scalar& alpha = 1);

}  // namespace pumice::ops
