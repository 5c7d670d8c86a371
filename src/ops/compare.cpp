// Comparisons, and the operators that choose between values by one.
#include "ops/bounds.h"
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

using enum Promote;

// The other operand where one is NaN, and otherwise the extreme of the two.
template <BinaryFunction extreme>
Expr ignoring_nan(const Expr& a, const Expr& b) {
  return where(isnan(a), b, where(isnan(b), a, extreme(a, b)));
}

// Moves values without arithmetic, so that a narrow dtype is never widened.
Value choose(const Value& condition, const Value& a, const Value& b, DType dtype) {
  const auto function = [&](const Expr& flag, const Expr& x, const Expr& y) {
    return where(cast(flag, DType::Bool), cast(x, dtype), cast(y, dtype));
  };
  const auto operand = [&](const Value& x) { return x.rank() == 0 ? cast(x, dtype) : x; };
  return map(function, condition, operand(a), operand(b));
}

Value where_true(const Value& condition, const Value& self, const Value& other) {
  // A uint8 condition is deprecated, but still works.
  check(condition.dtype() == DType::Bool || condition.dtype() == DType::UInt8,
        "the condition must be bool, got {}", condition.dtype());
  return choose(condition, self, other, promoted(Common, {self, other}));
}

Value masked_fill(const Value& self, const Value& mask, const Value& value) {
  check(mask.dtype() == DType::Bool, "the mask must be bool, got {}", mask.dtype());
  check(value.rank() == 0, "the value must have no dims, got sizes {}", value.sizes());
  check(is_complex(self.dtype()) || !is_complex(value.dtype()), Fault::Unsupported,
        "only the CPU can see whether a complex value is real");
  self.graph().check_fits(value, self.dtype());
  return contiguous(choose(mask, value, self, self.dtype()));
}

Value clamp(const Value& self, const std::optional<Value>& min, const std::optional<Value>& max) {
  check(min || max, "at least one of min and max must be given");
  Values operands{self};
  if (min) operands.push_back(*min);
  if (max) operands.push_back(*max);
  const bool is_extreme_of_tensors = operands.size() == 2 && !operands[1].is_number;
  const DType dtype = promoted(is_extreme_of_tensors ? Common : NoBool, operands);
  if (min) operands[1] = bound_for(dtype, *min, Bound::Lower);
  if (max) operands.back() = bound_for(dtype, *max, Bound::Upper);
  return elementwise_all(dtype, operands, [&](std::span<const Expr> x) {
    const Expr raised = min ? maximum(x[0], x[1]) : x[0];
    return max ? minimum(raised, x.back()) : raised;
  });
}

Value clamp_min(const Value& self, const Value& min) { return clamp(self, min, std::nullopt); }
Value clamp_max(const Value& self, const Value& max) { return clamp(self, std::nullopt, max); }

const Family kCompare([](Registry& ops) {
  define_binary(ops, "eq", kTensorOrScalar, Common, operator==);
  define_binary(ops, "ne", kTensorOrScalar, Common, operator!=);
  define_binary(ops, "lt", kTensorOrScalar, Common, operator<);
  define_binary(ops, "le", kTensorOrScalar, Common, operator<=);
  define_binary(ops, "gt", kTensorOrScalar, Common, operator>);
  define_binary(ops, "ge", kTensorOrScalar, Common, operator>=);

  define_unary(ops, "signbit", Common, signbit);
  define_unary(ops, "isnan", Common, isnan);
  define_unary(ops, "isinf", Common, isinf);
  define_unary(ops, "isposinf", Common, [](const Expr& x) { return isinf(x) & (x > 0); });
  define_unary(ops, "isneginf", Common, [](const Expr& x) { return isinf(x) & (x < 0); });
  define_unary(ops, "isfinite", Common, [](const Expr& x) { return ~(isinf(x) | isnan(x)); });

  define_binary(ops, "maximum", kTensorsOnly, Common, maximum);
  define_binary(ops, "minimum", kTensorsOnly, Common, minimum);
  define_binary(ops, "max", {".other"}, Common, maximum);
  define_binary(ops, "min", {".other"}, Common, minimum);
  define_binary(ops, "fmax", kTensorsOnly, Common, ignoring_nan<maximum>);
  define_binary(ops, "fmin", kTensorsOnly, Common, ignoring_nan<minimum>);

  ops.define("where.self(Tensor condition, Tensor self, Tensor other) -> Tensor", where_true);
  ops.define("where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor", where_true);
  ops.define("where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
             where_true);
  ops.define("where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor", where_true);
  ops.define("masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor", masked_fill);
  ops.define("masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor", masked_fill);

  ops.define("clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor", clamp);
  ops.define("clamp_min(Tensor self, Scalar min) -> Tensor", clamp_min);
  ops.define("clamp_max(Tensor self, Scalar max) -> Tensor", clamp_max);
  ops.define("clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor", clamp)
      .casts_output = true;
  ops.define("clamp_min.Tensor(Tensor self, Tensor min) -> Tensor", clamp_min).casts_output = true;
  ops.define("clamp_max.Tensor(Tensor self, Tensor max) -> Tensor", clamp_max).casts_output = true;
});

}  // namespace
}  // namespace pumice::ops
