// Typed scalar expressions: what a kernel computes for one element.
//
// An expression is a pure function of its arguments. It knows nothing of memory or shapes.
// Operands of an operation must have one dtype, and it must be a widened one: narrow dtypes only
// arrive as arguments and leave through `cast`. A plain number takes the other operand's dtype.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/dtype.h"
#include "base/scalar.h"

namespace pumice {

class Expr {
 public:
  struct Node;

  Expr() = default;
  // An untyped literal, baked into the shader. Never use one for a size or a user's scalar.
  template <class T>
    requires std::is_arithmetic_v<T>
  Expr(T value) : Expr(literal(value)) {}
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  static Expr argument(int index, DType dtype);
  static Expr constant(const Scalar& value, DType dtype);

  DType dtype() const;
  // Equal for expressions of equal structure.
  std::uint64_t hash() const;
  // The index, if the whole expression is one argument; otherwise -1.
  int argument_index() const;
  const Node& node() const { return *node_; }

 private:
  static Expr literal(const Scalar& value);

  std::shared_ptr<const Node> node_;
};

// Replaces argument i with arguments[i], which has its dtype.
Expr substitute(const Expr& expr, std::span<const Expr> arguments);

// Replaces every occurrence of `part` with an expression of its dtype.
Expr replace(const Expr& expr, const Expr& part, const Expr& with);

// Calls `visit` with the index of each argument that the expression reads.
void for_each_argument(const Expr& expr, const std::function<void(int)>& visit);

// Converts as PyTorch does: rounds to even into floats, truncates and wraps into integers.
Expr cast(const Expr& x, DType to);
inline Expr widen(const Expr& x) { return cast(x, widened(x.dtype())); }

// `a` and `b` may have a narrow dtype.
Expr where(const Expr& condition, const Expr& a, const Expr& b);

// On bools, + is `or` and * is `and`. Integer division truncates, and gives 0 for a zero divisor.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator-(const Expr& x);
// The exact remainder of the truncating division, with the sign of `a`.
Expr fmod(const Expr& a, const Expr& b);
Expr pow(const Expr& a, const Expr& b);

// Bitwise on integers, logical on bools.
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator~(const Expr& x);
// A count that is negative or too large shifts every bit out.
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);

Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);

// These keep NaN.
Expr maximum(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);

Expr abs(const Expr& x);
Expr copysign(const Expr& a, const Expr& b);
Expr signbit(const Expr& x);
Expr isnan(const Expr& x);
Expr isinf(const Expr& x);

Expr floor(const Expr& x);
Expr ceil(const Expr& x);
Expr trunc(const Expr& x);
Expr round(const Expr& x);  // ties go to even

Expr sqrt(const Expr& x);
Expr rsqrt(const Expr& x);

// GLSL has no double form of the rest, nor of pow: a float64 operand throws Fault::Unsupported.
Expr exp(const Expr& x);
// Within 3 + 2|x| ulp, which rounding to a 16-bit float hides, in a fifth of the instructions.
Expr coarse_exp(const Expr& x);
Expr exp2(const Expr& x);
Expr expm1(const Expr& x);
Expr log(const Expr& x);
Expr log2(const Expr& x);
Expr log10(const Expr& x);
Expr log1p(const Expr& x);
Expr sigmoid(const Expr& x);
Expr erf(const Expr& x);
Expr erfc(const Expr& x);

Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);
Expr atan2(const Expr& y, const Expr& x);

Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr tanh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

}  // namespace pumice
