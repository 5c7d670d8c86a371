// A float32's bits as an int32, and back.
#pragma once

#include "expr/expr.h"

namespace pumice {

Expr bits_of(const Expr& x);
Expr float_with_bits(const Expr& bits);

}  // namespace pumice
