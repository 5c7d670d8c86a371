// Random numbers, as pure functions of three int64: a seed, an offset that differs from draw to
// draw, and the element's position.
#pragma once

#include "expr/expr.h"

namespace pumice {

Expr random_int32(const Expr& seed, const Expr& offset, const Expr& position);
Expr random_int64(const Expr& seed, const Expr& offset, const Expr& position);
// A float32 of mean 0 and variance 1.
Expr random_normal(const Expr& seed, const Expr& offset, const Expr& position);
// A float32 of mean 1, which is never 0.
Expr random_exponential(const Expr& seed, const Expr& offset, const Expr& position);

// Scales random int64 bits to below `range`. Both are unsigned, and a range of 0 stands for 2^64.
Expr scale_bits(const Expr& bits, const Expr& range);

}  // namespace pumice
