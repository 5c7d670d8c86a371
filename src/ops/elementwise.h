// What elementwise operators share: promotion, and computing in the widened dtype.
#pragma once

#include <cstdint>

#include "ops/registry.h"

namespace pumice::ops {

enum class Promote : std::uint8_t {
  Common,      // to result_type
  IntToFloat,  // the same, but integers and bools become the default float
};

DType promoted(Promote promote, const Values& operands);

// Converts the operands to `dtype`, and applies the function to them widened. A result of that
// widened dtype is rounded back to `dtype`. Numbers skip the rounding on the way in.
Value elementwise_all(DType dtype, const Values& operands,
                      const std::function<Expr(std::span<const Expr>)>& function);

template <class Function, class... Operands>
Value elementwise(DType dtype, const Function& function, const Operands&... operands) {
  return elementwise_all(dtype, {operands...}, [&](std::span<const Expr> x) {
    return apply(function, x, std::index_sequence_for<Operands...>());
  });
}

}  // namespace pumice::ops
