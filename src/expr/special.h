// The less common functions of expressions. All but gcd take float32 alone.
#pragma once

#include "expr/expr.h"

namespace pumice {

Expr gcd(const Expr& a, const Expr& b);
Expr nextafter(const Expr& x, const Expr& toward);
// The parts of C's frexp. The exponent is an int32.
Expr frexp_mantissa(const Expr& x);
Expr frexp_exponent(const Expr& x);

Expr erfcx(const Expr& x);
Expr erfinv(const Expr& x);
// The inverse of the normal distribution function.
Expr ndtri(const Expr& p);

Expr lgamma(const Expr& x);
Expr digamma(const Expr& x);
Expr zeta(const Expr& s, const Expr& q);
// The lower and upper regularised incomplete gamma functions.
Expr igamma(const Expr& a, const Expr& x);
Expr igammac(const Expr& a, const Expr& x);

Expr bessel_j0(const Expr& x);
Expr bessel_j1(const Expr& x);
Expr bessel_y0(const Expr& x);
Expr bessel_y1(const Expr& x);
// The modified Bessel functions I and K, times e^-|x| and e^x.
Expr scaled_i0(const Expr& x);
Expr scaled_i1(const Expr& x);
Expr scaled_k0(const Expr& x);
Expr scaled_k1(const Expr& x);
Expr airy_ai(const Expr& x);

// The kind of Chebyshev polynomial is set by its value for n = 1.
Expr chebyshev(const Expr& x, const Expr& n, const Expr& of_degree_one);
Expr hermite_h(const Expr& x, const Expr& n);
Expr hermite_he(const Expr& x, const Expr& n);
Expr laguerre(const Expr& x, const Expr& n);
Expr legendre(const Expr& x, const Expr& n);

}  // namespace pumice
