#include "runtime/forms.h"

namespace pumice::runtime {
namespace {

// Skips a copy that only gives a result its strides. It would hide an update that can be in place.
graph::Value before_copy(const graph::Value& result) {
  const auto* map = result.node->as<graph::Map>();
  const bool is_copy = map != nullptr && map->expr.argument_index() == 0;
  return is_copy && result.layout == result.node->layout ? result.node->inputs[0] : result;
}

}  // namespace

void adopt_dtype(const ops::Operator& op, std::span<ops::Argument> arguments, DType target) {
  // Its `dtype` is that of its input, which may be complex where the result is real.
  if (op.schema.name == "linalg_vector_norm") return;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (op.schema.parameters[i].name == "dtype" && arguments[i].is_none()) {
      arguments[i].held = Scalar(static_cast<int>(target));
    }
  }
}

void check_result_dtype(const ops::Operator& op, DType result, DType target) {
  check(op.casts_output ? can_cast(result, target) : result == target,
        "result type {} can't be cast to the desired output type {}", result, target);
}

void write_result(const ops::Operator& op, const graph::Value& target, const graph::Value& result) {
  check_result_dtype(op, result.dtype(), target.dtype());
  check(result.sizes() == target.sizes(),
        "output with shape {} doesn't match the broadcast shape {}", target.sizes(),
        result.sizes());
  target.graph().write(target, before_copy(result));
}

}  // namespace pumice::runtime
