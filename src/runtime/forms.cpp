#include "runtime/forms.h"

namespace pumice::runtime {

void adopt_dtype(const ops::Operator& op, std::span<ops::Argument> arguments, DType target) {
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
  target.graph().write(target, result);
}

}  // namespace pumice::runtime
