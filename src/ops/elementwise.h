// What elementwise operators share: promotion, computing in the widened dtype, and their schemas.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/registry.h"

namespace pumice::ops {

// The dtype that an operator computes in. The last four are result_type, and refuse the others.
enum class Promote : std::uint8_t {
  Common,      // to result_type
  IntToFloat,  // the same, but integers and bools become the default float
  ToBool,
  NoBool,
  NoFloat,
  OnlyInt,
  OnlyFloat,
};

DType promoted(Promote promote, const Values& operands);

// Converts the operands to `dtype`, and applies the function to them widened. A result of that
// widened dtype is rounded back to `dtype`. Numbers and 0-d operands skip the rounding to a 16-bit
// float on the way in.
Value elementwise_all(DType dtype, const Values& operands,
                      const std::function<Expr(std::span<const Expr>)>& function);

template <class Function, class... Operands>
Value elementwise(DType dtype, const Function& function, const Operands&... operands) {
  return elementwise_all(dtype, {operands...}, [&](std::span<const Expr> x) {
    return apply(function, x, std::index_sequence_for<Operands...>());
  });
}

// Gives a 0-d operand the rounding that `elementwise` would skip, as float16 0.1 == 0.1 needs.
Value rounded_scalar(const Value& x, DType dtype);

// A number that a lowering has read, as an operand again. It is not baked into the shader.
Value number_operand(Graph& graph, const Scalar& value);

using UnaryFunction = Expr (*)(const Expr&);
using BinaryFunction = Expr (*)(const Expr&, const Expr&);

// Defines `name(Tensor self)`.
Operator& define_unary(Registry& ops, std::string_view name, Promote promote,
                       UnaryFunction function);

// What ATen calls the overloads of an operator on `self` and `other`, by the types of those two.
struct Overloads {
  std::string_view tensor_tensor;
  std::optional<std::string_view> tensor_scalar{};
  std::optional<std::string_view> scalar_tensor{};
};
inline constexpr Overloads kTensorsOnly{""};
inline constexpr Overloads kTensorOrScalar{".Tensor", ".Scalar"};
inline constexpr Overloads kScalarOnEitherSide{".Tensor", ".Scalar", ".Scalar_Tensor"};

// Defines each overload. Their in-place and out= forms may cast.
void define_binary(Registry& ops, std::string_view name, const Overloads& overloads,
                   const std::function<Value(const Value&, const Value&)>& lowering);

// The same, for a function of both operands rounded to their promoted dtype.
void define_binary(Registry& ops, std::string_view name, const Overloads& overloads,
                   Promote promote, BinaryFunction function);

}  // namespace pumice::ops
