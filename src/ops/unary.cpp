// Functions of one operand.
#include <cmath>

#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

using enum Promote;

Value negate(const Value& self) {
  check(self.dtype() != DType::Bool, Fault::NotImplemented,
        "cannot negate a bool tensor: use ~ or logical_not()");
  return elementwise(self.dtype(), std::negate(), self);
}

// 0 for NaN.
Expr sign(const Expr& x) {
  if (x.dtype() == DType::Bool) return x;
  if (is_complex(x.dtype())) return where(x == 0, 0, x / cast(abs(x), x.dtype()));
  return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}

Value round_to_decimals(const Value& self, std::int64_t decimals) {
  if (decimals == 0) return elementwise(promoted(NoBool, {self}), UnaryFunction{round}, self);
  const auto function = [&](const Expr& x, const Expr& power) {
    return decimals < 0 ? round(x / power) * power : round(x * power) / power;
  };
  const double power = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return elementwise(promoted(OnlyFloat, {self}), function, self,
                     number_operand(self.graph(), power));
}

Value nan_to_num(const Value& self, const std::optional<Value>& nan,
                 const std::optional<Value>& posinf, const std::optional<Value>& neginf) {
  if (!is_floating(self.dtype())) return copy(self);
  const auto given_or = [&](const std::optional<Value>& given, double otherwise) {
    return given ? *given : number_operand(self.graph(), otherwise);
  };
  const auto replace = [](const Expr& x, const Expr& for_nan, const Expr& high, const Expr& low) {
    return where(isnan(x), for_nan, where(isinf(x), where(x > 0, high, low), x));
  };
  const double greatest = greatest_finite(self.dtype());
  return elementwise(self.dtype(), replace, self, given_or(nan, 0), given_or(posinf, greatest),
                     given_or(neginf, -greatest));
}

const Family kUnary([](Registry& ops) {
  ops.define("neg(Tensor self) -> Tensor", negate);
  define_unary(ops, "abs", NoBool, abs);
  define_unary(ops, "sign", Common, sign);
  define_unary(ops, "sgn", Common, sign);
  define_unary(ops, "reciprocal", IntToFloat, [](const Expr& x) { return 1 / x; });

  define_unary(ops, "floor", NoBool, floor);
  define_unary(ops, "ceil", NoBool, ceil);
  define_unary(ops, "trunc", NoBool, trunc);
  define_unary(ops, "round", NoBool, round);
  define_unary(ops, "frac", OnlyFloat, [](const Expr& x) { return x - trunc(x); });
  ops.define("round.decimals(Tensor self, *, int decimals) -> Tensor", round_to_decimals);
  ops.define(
      "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
      nan_to_num);

  define_unary(ops, "sqrt", IntToFloat, sqrt);
  define_unary(ops, "rsqrt", IntToFloat, rsqrt);
  define_unary(ops, "exp", IntToFloat, exp);
  define_unary(ops, "exp2", IntToFloat, exp2);
  define_unary(ops, "expm1", IntToFloat, expm1);
  define_unary(ops, "log", IntToFloat, log);
  define_unary(ops, "log2", IntToFloat, log2);
  define_unary(ops, "log10", IntToFloat, log10);
  define_unary(ops, "log1p", IntToFloat, log1p);
  define_unary(ops, "erf", IntToFloat, erf);
  define_unary(ops, "erfc", IntToFloat, erfc);

  define_unary(ops, "sin", IntToFloat, sin);
  define_unary(ops, "cos", IntToFloat, cos);
  define_unary(ops, "tan", IntToFloat, tan);
  define_unary(ops, "asin", IntToFloat, asin);
  define_unary(ops, "acos", IntToFloat, acos);
  define_unary(ops, "atan", IntToFloat, atan);
  define_unary(ops, "sinh", IntToFloat, sinh);
  define_unary(ops, "cosh", IntToFloat, cosh);
  define_unary(ops, "tanh", IntToFloat, tanh);
  define_unary(ops, "asinh", IntToFloat, asinh);
  define_unary(ops, "acosh", IntToFloat, acosh);
  define_unary(ops, "atanh", IntToFloat, atanh);
});

}  // namespace
}  // namespace pumice::ops
