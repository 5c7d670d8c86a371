// Complex expressions. They also take + - * / ==, abs, exp, log, sqrt and `where`.
#pragma once

#include "expr/expr.h"

namespace pumice {

// Of two float32.
Expr complex(const Expr& real, const Expr& imaginary);

inline Expr real_part(const Expr& z) { return cast(z, DType::Float32); }
Expr imaginary_part(const Expr& z);
inline Expr conjugate(const Expr& z) { return complex(real_part(z), -imaginary_part(z)); }
inline Expr phase(const Expr& z) { return atan2(imaginary_part(z), real_part(z)); }

// e^(2 pi i turns), for a float32 of no great size.
Expr unit_phasor(const Expr& turns);

}  // namespace pumice
