#include "ops/elementwise.h"

#include "ops/promotion.h"

namespace pumice::ops {
namespace {

bool accepts(Promote promote, DType dtype) {
  switch (promote) {
    case Promote::NoBool:
      return dtype != DType::Bool;
    case Promote::NoFloat:
      return !is_floating(dtype);
    case Promote::OnlyInt:
      return is_integer(dtype);
    case Promote::OnlyFloat:
      return is_floating(dtype);
    default:
      return true;
  }
}

}  // namespace

DType promoted(Promote promote, const Values& operands) {
  if (promote == Promote::ToBool) return DType::Bool;
  const DType dtype = result_type(operands);
  check(accepts(promote, dtype), Fault::NotImplemented, "not implemented for {}", dtype);
  const bool to_float = promote == Promote::IntToFloat && category(dtype) < Category::Floating;
  return to_float ? operands[0].graph().default_float() : dtype;
}

Value elementwise_all(DType dtype, const Values& operands,
                      const std::function<Expr(std::span<const Expr>)>& function) {
  const DType wide = widened(dtype);
  // The host converts the scalars that it holds, and the expression converts the rest.
  Values inputs;
  for (const Value& x : operands) {
    inputs.push_back(x.node->as<Parameter>() || x.node->as<Number>() ? cast(x, wide) : x);
  }
  return map_all(inputs, [&](std::span<const Expr> raw) {
    SmallVector<Expr, 3> arguments;
    for (std::size_t i = 0; i < raw.size(); ++i) {
      const bool keeps_precision = operands[i].rank() == 0 && is_floating(dtype);
      arguments.push_back(widen(cast(raw[i], keeps_precision ? wide : dtype)));
    }
    const Expr result = function({arguments.data(), arguments.size()});
    return result.dtype() == wide ? cast(result, dtype) : result;
  });
}

Value rounded_scalar(const Value& x, DType dtype) {
  return x.rank() == 0 && is_floating(dtype) ? cast(x, dtype) : x;
}

Value number_operand(Graph& graph, const Scalar& value) {
  Value operand = graph.number(value, value.dtype());
  operand.is_number = true;
  return operand;
}

Operator& define_unary(Registry& ops, std::string_view name, Promote promote,
                       UnaryFunction function) {
  const auto lowering = [=](const Value& self) {
    return elementwise(promoted(promote, {self}), function, self);
  };
  Operator& op = ops.define(fmt::format("{}(Tensor self) -> Tensor", name), lowering);
  // In PyTorch, a unary operator that never converts its input never converts its output.
  op.casts_output = promote == Promote::IntToFloat || promote == Promote::ToBool;
  return op;
}

void define_binary(Registry& ops, std::string_view name, const Overloads& overloads,
                   const std::function<Value(const Value&, const Value&)>& lowering) {
  const auto define = [&](std::optional<std::string_view> overload, std::string_view parameters) {
    if (!overload) return;
    const std::string schema = fmt::format("{}{}({}) -> Tensor", name, *overload, parameters);
    ops.define(schema, lowering).casts_output = true;
  };
  define(overloads.tensor_tensor, "Tensor self, Tensor other");
  define(overloads.tensor_scalar, "Tensor self, Scalar other");
  define(overloads.scalar_tensor, "Scalar self, Tensor other");
}

void define_binary(Registry& ops, std::string_view name, const Overloads& overloads,
                   Promote promote, BinaryFunction function) {
  define_binary(ops, name, overloads, [=](const Value& self, const Value& other) {
    const DType dtype = promoted(promote, {self, other});
    return elementwise(dtype, function, rounded_scalar(self, dtype), rounded_scalar(other, dtype));
  });
}

}  // namespace pumice::ops
