// What an expression is made of. Only src/expr looks inside.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "expr/expr.h"

namespace pumice {

// A function of maths.glsl, which has an overload for each dtype of its domain.
struct Operation {
  // A set of widened dtypes.
  using Domain = std::uint16_t;
  static constexpr Domain only(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

  // The constant operand with which the operation returns its other operand.
  enum class Identity : std::uint8_t { None, IntegerZero, One, RightOne };

  std::string_view function;
  Domain domain = 0;
  Identity identity = Identity::None;
  std::optional<DType> result{};  // if it is not the operands' dtype
};

struct Expr::Node {
  // A literal is a constant that has yet to meet an operand and take its dtype.
  enum class Kind : std::uint8_t { Argument, Literal, Constant, Cast, Where, Call };

  Kind kind;
  DType dtype;
  int index = -1;         // of an argument
  Scalar value{};         // of a literal or a constant
  Operation operation{};  // of a call
  SmallVector<Expr, 3> operands{};

  // Summaries of the whole expression.
  std::uint64_t hash = 0;
  bool uses_float64 = false;
};

// Checks the operands, gives literals their dtype, and folds identities.
Expr call(const Operation& operation, SmallVector<Expr, 3> operands);

// Whether `to` holds every value of `from`.
bool is_lossless(DType from, DType to);

// The value that an element of this dtype would hold.
Scalar converted(const Scalar& value, DType dtype);

// Each distinct subexpression once, operands first. The pointers live as long as `expr`.
std::vector<const Expr*> subexpressions(const Expr& expr);

}  // namespace pumice
