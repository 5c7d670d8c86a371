// The table of operations: each row names a function of maths.glsl and the dtypes that it takes.
#include "expr/complex.h"
#include "expr/expr.h"
#include "expr/node.h"
#include "expr/special.h"

namespace pumice {
namespace {

using enum Operation::Identity;
using Domain = Operation::Domain;

constexpr Domain kBool = Operation::only(DType::Bool);
constexpr Domain kIntegers = Operation::only(DType::Int32) | Operation::only(DType::Int64);
constexpr Domain kFloat32 = Operation::only(DType::Float32);
constexpr Domain kFloats = kFloat32 | Operation::only(DType::Float64);
constexpr Domain kNumbers = kIntegers | kFloats;
constexpr Domain kBits = kBool | kIntegers;
constexpr Domain kAll = kBool | kNumbers;
constexpr Domain kComplex = Operation::only(DType::Complex64);

Expr compare(std::string_view function, const Expr& a, const Expr& b, Domain domain = kAll) {
  return call({.function = function, .domain = domain, .result = DType::Bool}, {a, b});
}

// A test that only floats can pass.
Expr classify(std::string_view function, const Expr& x) {
  if (!is_floating(x.dtype())) return Expr::constant(false, DType::Bool);
  return call({.function = function, .domain = kFloats, .result = DType::Bool}, {x});
}

// A rounding, which leaves integers alone.
Expr to_whole(std::string_view function, const Expr& x) {
  return is_floating(x.dtype()) ? call({function, kFloats}, {x}) : x;
}

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  return call({"add", kAll | kComplex, IntegerZero}, {a, b});
}
Expr operator-(const Expr& a, const Expr& b) { return call({"sub", kNumbers | kComplex}, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return call({"mul", kAll | kComplex, One}, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) {
  return call({"div", kNumbers | kComplex, RightOne}, {a, b});
}
Expr operator-(const Expr& x) { return call({"neg", kNumbers | kComplex}, {x}); }
Expr fmod(const Expr& a, const Expr& b) { return call({"math_fmod", kNumbers}, {a, b}); }
Expr pow(const Expr& a, const Expr& b) { return call({"math_pow", kIntegers | kFloat32}, {a, b}); }

Expr operator&(const Expr& a, const Expr& b) { return call({"bit_and", kBits}, {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return call({"bit_or", kBits}, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return call({"bit_xor", kBits}, {a, b}); }
Expr operator~(const Expr& x) { return call({"bit_not", kBits}, {x}); }
Expr operator<<(const Expr& a, const Expr& b) { return call({"shift_left", kIntegers}, {a, b}); }
Expr operator>>(const Expr& a, const Expr& b) { return call({"shift_right", kIntegers}, {a, b}); }

Expr operator==(const Expr& a, const Expr& b) { return compare("equal_to", a, b, kAll | kComplex); }
Expr operator!=(const Expr& a, const Expr& b) { return ~(a == b); }
Expr operator<(const Expr& a, const Expr& b) { return compare("less", a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return compare("less_equal", a, b); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr maximum(const Expr& a, const Expr& b) { return call({"maximum", kAll}, {a, b}); }
Expr minimum(const Expr& a, const Expr& b) { return call({"minimum", kAll}, {a, b}); }

Expr abs(const Expr& x) {
  if (is_complex(x.dtype())) return call({"math_abs", kComplex, None, DType::Float32}, {x});
  return call({"math_abs", kAll}, {x});
}
Expr copysign(const Expr& a, const Expr& b) { return call({"copy_sign", kFloats}, {a, b}); }
Expr signbit(const Expr& x) { return is_floating(x.dtype()) ? classify("sign_bit", x) : x < 0; }
Expr isnan(const Expr& x) { return classify("is_nan", x); }
Expr isinf(const Expr& x) { return classify("isinf", x); }

Expr floor(const Expr& x) { return to_whole("floor", x); }
Expr ceil(const Expr& x) { return to_whole("ceil", x); }
Expr trunc(const Expr& x) { return to_whole("trunc", x); }
Expr round(const Expr& x) { return to_whole("roundEven", x); }

Expr sqrt(const Expr& x) { return call({"math_sqrt", kFloats | kComplex}, {x}); }
Expr rsqrt(const Expr& x) { return call({"math_rsqrt", kFloats}, {x}); }
Expr exp(const Expr& x) { return call({"math_exp", kFloat32 | kComplex}, {x}); }
Expr coarse_exp(const Expr& x) { return call({"exp", kFloat32}, {x}); }
Expr exp2(const Expr& x) { return call({"math_exp2", kFloat32}, {x}); }
Expr expm1(const Expr& x) { return call({"math_expm1", kFloat32}, {x}); }
Expr log(const Expr& x) { return call({"math_log", kFloat32 | kComplex}, {x}); }
Expr log2(const Expr& x) { return call({"math_log2", kFloat32}, {x}); }
Expr log10(const Expr& x) { return call({"math_log10", kFloat32}, {x}); }
Expr log1p(const Expr& x) { return call({"math_log1p", kFloat32}, {x}); }
Expr sigmoid(const Expr& x) { return call({"math_sigmoid", kFloat32}, {x}); }
Expr erf(const Expr& x) { return call({"math_erf", kFloat32}, {x}); }
Expr erfc(const Expr& x) { return call({"math_erfc", kFloat32}, {x}); }

Expr sin(const Expr& x) { return call({"math_sin", kFloat32}, {x}); }
Expr cos(const Expr& x) { return call({"math_cos", kFloat32}, {x}); }
Expr tan(const Expr& x) { return call({"math_tan", kFloat32}, {x}); }
Expr asin(const Expr& x) { return call({"math_asin", kFloat32}, {x}); }
Expr acos(const Expr& x) { return call({"math_acos", kFloat32}, {x}); }
Expr atan(const Expr& x) { return call({"math_atan", kFloat32}, {x}); }
Expr atan2(const Expr& y, const Expr& x) { return call({"math_atan2", kFloat32}, {y, x}); }

Expr sinh(const Expr& x) { return call({"math_sinh", kFloat32}, {x}); }
Expr cosh(const Expr& x) { return call({"math_cosh", kFloat32}, {x}); }
Expr tanh(const Expr& x) { return call({"math_tanh", kFloat32}, {x}); }
Expr asinh(const Expr& x) { return call({"math_asinh", kFloat32}, {x}); }
Expr acosh(const Expr& x) { return call({"math_acosh", kFloat32}, {x}); }
Expr atanh(const Expr& x) { return call({"math_atanh", kFloat32}, {x}); }

Expr gcd(const Expr& a, const Expr& b) { return call({"math_gcd", kIntegers}, {a, b}); }
Expr nextafter(const Expr& x, const Expr& toward) {
  return call({"next_after", kFloat32}, {x, toward});
}
Expr frexp_mantissa(const Expr& x) { return call({"frexp_mantissa", kFloat32}, {x}); }
Expr frexp_exponent(const Expr& x) {
  return call({"frexp_exponent", kFloat32, None, DType::Int32}, {x});
}

Expr erfcx(const Expr& x) { return call({"math_erfcx", kFloat32}, {x}); }
Expr erfinv(const Expr& x) { return call({"math_erfinv", kFloat32}, {x}); }
Expr ndtri(const Expr& p) { return call({"math_ndtri", kFloat32}, {p}); }
Expr lgamma(const Expr& x) { return call({"math_lgamma", kFloat32}, {x}); }
Expr digamma(const Expr& x) { return call({"math_digamma", kFloat32}, {x}); }
Expr zeta(const Expr& s, const Expr& q) { return call({"math_zeta", kFloat32}, {s, q}); }
Expr igamma(const Expr& a, const Expr& x) { return call({"math_igamma", kFloat32}, {a, x}); }
Expr igammac(const Expr& a, const Expr& x) { return call({"math_igammac", kFloat32}, {a, x}); }

Expr bessel_j0(const Expr& x) { return call({"math_j0", kFloat32}, {x}); }
Expr bessel_j1(const Expr& x) { return call({"math_j1", kFloat32}, {x}); }
Expr bessel_y0(const Expr& x) { return call({"math_y0", kFloat32}, {x}); }
Expr bessel_y1(const Expr& x) { return call({"math_y1", kFloat32}, {x}); }
Expr scaled_i0(const Expr& x) { return call({"math_i0e", kFloat32}, {x}); }
Expr scaled_i1(const Expr& x) { return call({"math_i1e", kFloat32}, {x}); }
Expr scaled_k0(const Expr& x) { return call({"math_k0e", kFloat32}, {x}); }
Expr scaled_k1(const Expr& x) { return call({"math_k1e", kFloat32}, {x}); }
Expr airy_ai(const Expr& x) { return call({"math_airy_ai", kFloat32}, {x}); }

Expr chebyshev(const Expr& x, const Expr& n, const Expr& of_degree_one) {
  return call({"math_chebyshev", kFloat32}, {x, n, of_degree_one});
}
Expr hermite_h(const Expr& x, const Expr& n) { return call({"math_hermite_h", kFloat32}, {x, n}); }
Expr hermite_he(const Expr& x, const Expr& n) {
  return call({"math_hermite_he", kFloat32}, {x, n});
}
Expr laguerre(const Expr& x, const Expr& n) { return call({"math_laguerre", kFloat32}, {x, n}); }
Expr legendre(const Expr& x, const Expr& n) { return call({"math_legendre", kFloat32}, {x, n}); }

Expr complex(const Expr& real, const Expr& imaginary) {
  return call({"to_vec2", kFloat32, None, DType::Complex64}, {real, imaginary});
}
Expr imaginary_part(const Expr& z) {
  return call({"imaginary_part", kComplex, None, DType::Float32}, {z});
}
Expr unit_phasor(const Expr& turns) {
  return call({"unit_phasor", kFloat32, None, DType::Complex64}, {turns});
}

}  // namespace pumice
