// torch.special, and the other rare elementwise functions.
#include "expr/special.h"

#include <cmath>
#include <numbers>

#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

using enum Promote;

constexpr Overloads kSpecialOverloads{"", ".other_scalar", ".self_scalar"};

Expr sinc(const Expr& x) {
  // The sine has a period of 2 in x, and taking whole periods off is exact.
  const Expr angle = (x - 2 * round(0.5 * x)) * std::numbers::pi;
  return where(x == 0, 1, sin(angle) / (x * std::numbers::pi));
}

Expr spherical_j0(const Expr& x) { return where(isinf(x), 0, where(x == 0, 1, sin(x) / x)); }

Expr entropy(const Expr& x) { return where(x == 0, 0, where(x < 0, -INFINITY, -x * log(x))); }

Expr log_ndtr(const Expr& x) {
  const Expr t = x * (std::numbers::sqrt2 / 2);
  return where(x < -1, log(0.5 * erfcx(-t)) - t * t, log1p(-0.5 * erfc(t)));
}

template <UnaryFunction kScaled>
Expr growing(const Expr& x) {
  return exp(abs(x)) * kScaled(x);
}

template <UnaryFunction kScaled>
Expr decaying(const Expr& x) {
  return exp(-x) * kScaled(x);
}

Expr x_log1p_y(const Expr& x, const Expr& y) {
  return where((x == 0) & ~isnan(y), 0, x * log1p(y));
}

Value polygamma(std::int64_t n, const Value& self) {
  check(n >= 0, "n must not be negative, got {}", n);
  const DType dtype = promoted(IntToFloat, {self});
  if (n == 0) return elementwise(dtype, digamma, self);
  const double order = static_cast<double>(n) + 1;
  const double factor = (n % 2 == 0 ? -1 : 1) * std::tgamma(order);
  const auto function = [](const Expr& x, const Expr& s, const Expr& k) { return k * zeta(s, x); };
  return elementwise(dtype, function, self, number_operand(self.graph(), order),
                     number_operand(self.graph(), factor));
}

Values frexp(const Value& self) {
  check(is_floating(self.dtype()), "needs a floating dtype, got {}", self.dtype());
  return {elementwise(self.dtype(), frexp_mantissa, self),
          elementwise(self.dtype(), frexp_exponent, self)};
}

Value next_after(const Value& self, const Value& other) {
  const DType dtype = promoted(OnlyFloat, {self, other});
  check(dtype == widened(dtype), Fault::Unsupported, "it has no kernel for {}", dtype);
  return elementwise(dtype, BinaryFunction{nextafter}, self, other);
}

Value heaviside(const Value& self, const Value& values) {
  check(self.dtype() == values.dtype(), "the dtypes differ: {} and {}", self.dtype(),
        values.dtype());
  const auto step = [](const Expr& x, const Expr& at_zero) {
    return where(x == 0, at_zero, cast(x > 0, x.dtype()));
  };
  return elementwise(self.dtype(), step, self, values);
}

// PyTorch calls the first parameter of these `x`.
void define_on_x(Registry& ops, std::string_view name, UnaryFunction function) {
  ops.define(fmt::format("special_{}(Tensor x) -> Tensor", name),
             [=](const Value& x) { return elementwise(promoted(IntToFloat, {x}), function, x); })
      .casts_output = true;
}

void define_polynomial(Registry& ops, std::string_view name,
                       const std::function<Expr(const Expr&, const Expr&)>& function) {
  const auto lowering = [=](const Value& x, const Value& n) {
    return elementwise(promoted(IntToFloat, {x, n}), function, x, n);
  };
  for (const std::string_view rest :
       {"(Tensor x, Tensor n)", ".x_scalar(Scalar x, Tensor n)", ".n_scalar(Tensor x, Scalar n)"}) {
    ops.define(fmt::format("special_{}{} -> Tensor", name, rest), lowering).casts_output = true;
  }
}

// The polynomial of degree 1 is slope * x + offset.
void define_chebyshev(Registry& ops, char kind, int slope, int offset) {
  const auto plain = [=](const Expr& x, const Expr& n) {
    return chebyshev(x, n, slope * x + offset);
  };
  define_polynomial(ops, fmt::format("chebyshev_polynomial_{}", kind), plain);
  define_polynomial(ops, fmt::format("shifted_chebyshev_polynomial_{}", kind),
                    [=](const Expr& x, const Expr& n) { return plain(2 * x - 1, n); });
}

const Family kSpecial([](Registry& ops) {
  define_binary(ops, "gcd", kTensorsOnly, OnlyInt, gcd);
  define_binary(ops, "lcm", kTensorsOnly, OnlyInt,
                [](const Expr& a, const Expr& b) { return abs(a / gcd(a, b) * b); });
  define_binary(ops, "nextafter", kTensorsOnly, next_after);
  ops.define("frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", frexp);
  ops.define("heaviside(Tensor self, Tensor values) -> Tensor", heaviside);

  define_unary(ops, "sinc", IntToFloat, sinc);
  define_unary(ops, "special_entr", IntToFloat, entropy);
  define_binary(ops, "special_xlog1py", kSpecialOverloads, IntToFloat, x_log1p_y);
  define_unary(ops, "erfinv", IntToFloat, erfinv);
  define_unary(ops, "special_erfcx", IntToFloat, erfcx);
  define_unary(ops, "special_ndtri", IntToFloat, ndtri);
  define_unary(ops, "special_log_ndtr", IntToFloat, log_ndtr);

  define_unary(ops, "lgamma", IntToFloat, lgamma);
  define_unary(ops, "digamma", IntToFloat, digamma);
  ops.define("polygamma(int n, Tensor self) -> Tensor", polygamma).casts_output = true;
  define_binary(ops, "special_zeta", kSpecialOverloads, IntToFloat, zeta);
  define_binary(ops, "igamma", kTensorsOnly, OnlyFloat, igamma);
  define_binary(ops, "igammac", kTensorsOnly, OnlyFloat, igammac);
});

const Family kBessel([](Registry& ops) {
  define_unary(ops, "special_bessel_j0", IntToFloat, bessel_j0);
  define_unary(ops, "special_bessel_j1", IntToFloat, bessel_j1);
  define_unary(ops, "special_bessel_y0", IntToFloat, bessel_y0);
  define_unary(ops, "special_bessel_y1", IntToFloat, bessel_y1);
  define_unary(ops, "i0", IntToFloat, growing<scaled_i0>);
  define_unary(ops, "special_i1", IntToFloat, growing<scaled_i1>);
  define_unary(ops, "special_i0e", IntToFloat, scaled_i0);
  define_unary(ops, "special_i1e", IntToFloat, scaled_i1);
  define_unary(ops, "special_modified_bessel_i0", IntToFloat, growing<scaled_i0>);
  define_unary(ops, "special_modified_bessel_i1", IntToFloat, growing<scaled_i1>);
  define_unary(ops, "special_modified_bessel_k0", IntToFloat, decaying<scaled_k0>);
  define_unary(ops, "special_modified_bessel_k1", IntToFloat, decaying<scaled_k1>);
  define_on_x(ops, "scaled_modified_bessel_k0", scaled_k0);
  define_on_x(ops, "scaled_modified_bessel_k1", scaled_k1);
  define_on_x(ops, "spherical_bessel_j0", spherical_j0);
  define_on_x(ops, "airy_ai", airy_ai);
});

const Family kPolynomials([](Registry& ops) {
  define_chebyshev(ops, 't', 1, 0);
  define_chebyshev(ops, 'u', 2, 0);
  define_chebyshev(ops, 'v', 2, -1);
  define_chebyshev(ops, 'w', 2, 1);
  define_polynomial(ops, "hermite_polynomial_h", hermite_h);
  define_polynomial(ops, "hermite_polynomial_he", hermite_he);
  define_polynomial(ops, "laguerre_polynomial_l", laguerre);
  define_polynomial(ops, "legendre_polynomial_p", legendre);
});

}  // namespace
}  // namespace pumice::ops
