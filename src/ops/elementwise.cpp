#include "ops/elementwise.h"

#include "ops/promotion.h"

namespace pumice::ops {

DType promoted(Promote promote, const Values& operands) {
  const DType dtype = result_type(operands);
  const bool to_float = promote == Promote::IntToFloat && !is_floating(dtype);
  return to_float ? operands[0].graph().default_float() : dtype;
}

Value elementwise_all(DType dtype, const Values& operands,
                      const std::function<Expr(std::span<const Expr>)>& function) {
  const DType wide = widened(dtype);
  // Scalars are converted on the host, and tensors in the expression.
  const auto is_scalar = [](const Value& x) {
    return x.node->as<Parameter>() || x.node->as<Number>();
  };
  Values inputs;
  for (const Value& x : operands) {
    inputs.push_back(is_scalar(x) ? cast(x, is_floating(dtype) ? wide : dtype) : x);
  }
  return map_all(inputs, [&](std::span<const Expr> raw) {
    SmallVector<Expr, 3> arguments;
    for (std::size_t i = 0; i < raw.size(); ++i) {
      arguments.push_back(widen(is_scalar(operands[i]) ? raw[i] : cast(raw[i], dtype)));
    }
    const Expr result = function({arguments.data(), arguments.size()});
    return result.dtype() == wide ? cast(result, dtype) : result;
  });
}

}  // namespace pumice::ops
