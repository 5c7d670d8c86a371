// Arithmetic on two or three operands.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

using enum Promote;

// The dtype of a sum of `self` and `alpha` times `other`.
DType sum_dtype(const Value& self, const Value& other, const Value& alpha) {
  const DType dtype = promoted(Common, {self, other});
  check(alpha.dtype() != DType::Bool || dtype == DType::Bool,
        "a bool alpha needs a bool result, not {}", dtype);
  check(category(alpha.dtype()) <= std::max(category(dtype), Category::Integer),
        "an alpha of {} does not suit a result of {}", alpha.dtype(), dtype);
  self.graph().check_fits(alpha, widened(dtype));
  return dtype;
}

Value add(const Value& self, const Value& other, const Value& alpha) {
  const auto sum = [](const Expr& a, const Expr& b, const Expr& scale) { return a + scale * b; };
  return elementwise(sum_dtype(self, other, alpha), sum, self, other, alpha);
}

Value subtract(const Value& self, const Value& other, const Value& alpha) {
  check(self.dtype() != DType::Bool && other.dtype() != DType::Bool, Fault::NotImplemented,
        "cannot subtract with a bool operand: use ^, ~ or logical_not()");
  const auto rest = [](const Expr& a, const Expr& b, const Expr& scale) { return a - scale * b; };
  return elementwise(sum_dtype(self, other, alpha), rest, self, other, alpha);
}

Value subtract_from(const Value& self, const Value& other, const Value& alpha) {
  return subtract(other, self, alpha);
}

Value multiply(const Value& self, const Value& other) {
  return elementwise(promoted(Common, {self, other}), std::multiplies(), self, other);
}

Value divide(const Value& self, const Value& other) {
  return elementwise(promoted(IntToFloat, {self, other}), std::divides(), self, other);
}

// Whether truncation, which left this remainder, rounded the quotient up.
Expr rounded_up(const Expr& rest, const Expr& divisor) {
  return (rest != 0) & ((rest < 0) != (divisor < 0));
}

// Python's %, which has the sign of the divisor.
Expr floor_remainder(const Expr& a, const Expr& b) {
  const Expr rest = fmod(a, b);
  return where(rounded_up(rest, b), rest + b, rest);
}

// Python's //. floor(a / b) is one too high where the division rounds up to a whole number.
Expr floor_quotient(const Expr& a, const Expr& b) {
  const Expr rest = fmod(a, b);
  const Expr excess = cast(rounded_up(rest, b), a.dtype());
  if (!is_floating(a.dtype())) return a / b - excess;
  const Expr near = (a - rest) / b - excess;
  const Expr whole = where(near - floor(near) > 0.5, ceil(near), floor(near));
  return where(b == 0, a / b, copysign(whole, a / b));
}

Value floor_divide(const Value& self, const Value& other) {
  return elementwise(promoted(NoBool, {self, other}), floor_quotient, self, other);
}

Value divide_and_round(const Value& self, const Value& other,
                       const std::optional<std::string>& mode) {
  if (!mode) return divide(self, other);
  if (*mode == "floor") return floor_divide(self, other);
  check(*mode == "trunc", "rounding_mode must be None, 'trunc' or 'floor', got '{}'", *mode);
  const DType dtype = promoted(NoBool, {self, other});
  // PyTorch rounds the quotient to the dtype first.
  const auto whole = [&](const Expr& a, const Expr& b) { return trunc(widen(cast(a / b, dtype))); };
  return elementwise(dtype, whole, self, other);
}

Value power(const Value& base, const Value& exponent) {
  const DType dtype = promoted(NoBool, {base, exponent});
  return elementwise(dtype, BinaryFunction{pow}, rounded_scalar(base, dtype),
                     rounded_scalar(exponent, dtype));
}

// The powers that have a cheaper form, or null.
UnaryFunction special_power(double exponent) {
  if (exponent == 0) return [](const Expr& x) { return Expr::constant(1, x.dtype()); };
  if (exponent == 1) return [](const Expr& x) { return x; };
  if (exponent == 2) return [](const Expr& x) { return x * x; };
  if (exponent == 3) return [](const Expr& x) { return x * x * x; };
  if (exponent == -1) return [](const Expr& x) { return 1 / x; };
  if (exponent == -2) return [](const Expr& x) { return 1 / (x * x); };
  if (exponent == 0.5) return sqrt;
  if (exponent == -0.5) return rsqrt;
  return nullptr;
}

Value scalar_power(const Value& self, const Scalar& exponent) {
  const Value operand = number_operand(self.graph(), exponent);
  const DType dtype = promoted(Common, {self, operand});
  check(is_floating(dtype) || exponent.to_int() >= 0,
        "integers have no negative integer powers, got {}", exponent.to_int());
  if (const UnaryFunction function = special_power(exponent.to_double())) {
    return elementwise(dtype, function, self);
  }
  exponent.check_fits(dtype);
  return power(self, operand);
}

Value add_product(const Value& self, const Value& a, const Value& b, const Value& value) {
  const DType dtype = promoted(NoBool, {self, a, b});
  self.graph().check_fits(value, widened(dtype));
  const auto function = [](const Expr& x, const Expr& left, const Expr& right, const Expr& scale) {
    return x + scale * left * right;
  };
  return elementwise(dtype, function, self, a, b, value);
}

Value add_quotient(const Value& self, const Value& a, const Value& b, const Value& value) {
  check(is_floating(a.dtype()) || is_floating(b.dtype()),
        "one of the divided tensors must be floating, got {} and {}", a.dtype(), b.dtype());
  const DType dtype = promoted(Common, {self, a, b});
  self.graph().check_fits(value, widened(dtype));
  const auto function = [](const Expr& x, const Expr& top, const Expr& bottom, const Expr& scale) {
    return x + scale * top / bottom;
  };
  return elementwise(dtype, function, self, a, b, value);
}

Value interpolate(const Value& self, const Value& end, const Value& weight) {
  check(end.dtype() == self.dtype(), "expected dtype {} for `end`, got {}", self.dtype(),
        end.dtype());
  check(weight.rank() == 0 || weight.dtype() == self.dtype(),
        "expected dtype {} for `weight`, got {}", self.dtype(), weight.dtype());
  // Stepping from the nearer end makes weights of 0 and 1 exact.
  const auto function = [](const Expr& a, const Expr& b, const Expr& w) {
    return where(abs(w) < 0.5, a + w * (b - a), b - (b - a) * (1 - w));
  };
  const DType dtype = promoted(OnlyFloat, weight.is_number ? Values{self} : Values{self, weight});
  return elementwise(dtype, function, self, end, weight);
}

// Scales by a power of two, so that the squares neither overflow nor underflow.
Expr hypotenuse(const Expr& a, const Expr& b) {
  const double limit = a.dtype() == DType::Float64 ? 0x1p320 : 0x1p40;
  const auto constant = [&](double value) { return Expr::constant(value, a.dtype()); };
  const Expr size = maximum(abs(a), abs(b));
  const auto by_size = [&](double if_large) {
    return where(size > limit, if_large, where(size < 1 / limit, 1 / if_large, constant(1)));
  };
  const Expr x = a * by_size(1 / (limit * limit));
  const Expr y = b * by_size(1 / (limit * limit));
  return where(isinf(a) | isinf(b), INFINITY, sqrt(x * x + y * y) * by_size(limit * limit));
}

Expr x_log_y(const Expr& x, const Expr& y) { return where((x == 0) & ~isnan(y), 0, x * log(y)); }

// -|a - b|, which is 0 rather than NaN for equal infinities.
Expr negative_gap(const Expr& a, const Expr& b) { return where(a == b, 0, -abs(a - b)); }

Expr log_add_exp(const Expr& a, const Expr& b) {
  return maximum(a, b) + log1p(exp(negative_gap(a, b)));
}

Expr log_add_exp2(const Expr& a, const Expr& b) {
  return maximum(a, b) + log1p(exp2(negative_gap(a, b))) * std::numbers::log2e;
}

const Family kBinary([](Registry& ops) {
  const auto define = [&](std::string_view schema, auto lowering) {
    ops.define(schema, lowering).casts_output = true;
  };
  const auto define_sum = [&](std::string_view name, auto lowering) {
    define(fmt::format("{}.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", name),
           lowering);
    define(fmt::format("{}.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", name),
           lowering);
  };
  define_sum("add", add);
  define_sum("sub", subtract);
  define_sum("rsub", subtract_from);

  define_binary(ops, "mul", kTensorOrScalar, multiply);
  define_binary(ops, "div", kTensorOrScalar, divide);
  define("div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
         divide_and_round);
  define("div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor",
         divide_and_round);
  define_binary(ops, "floor_divide", {"", ".Scalar"}, floor_divide);
  define_binary(ops, "remainder", kScalarOnEitherSide, NoBool, floor_remainder);
  define_binary(ops, "fmod", kTensorOrScalar, NoBool, fmod);

  define("pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", power);
  define("pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", scalar_power);
  define("pow.Scalar(Scalar self, Tensor exponent) -> Tensor", power);
  define("square(Tensor self) -> Tensor", [](const Value& self) { return scalar_power(self, 2); });

  define("addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
         add_product);
  define("addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
         add_quotient);
  define("lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", interpolate);
  ops.define("lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor", interpolate);

  define_binary(ops, "copysign", kTensorOrScalar, IntToFloat, copysign);
  define_binary(ops, "atan2", kTensorsOnly, IntToFloat, atan2);
  define_binary(ops, "hypot", kTensorsOnly, OnlyFloat, hypotenuse);
  define_binary(ops, "xlogy", {".Tensor", ".Scalar_Other", ".Scalar_Self"}, IntToFloat, x_log_y);
  define_binary(ops, "logaddexp", kTensorsOnly, OnlyFloat, log_add_exp);
  define_binary(ops, "logaddexp2", kTensorsOnly, OnlyFloat, log_add_exp2);
});

}  // namespace
}  // namespace pumice::ops
