#include "ops/bounds.h"

#include "graph/builder.h"
#include "graph/require.h"

namespace pumice::ops {

graph::Value bound_for(DType dtype, const graph::Value& bound, Bound side) {
  if (!bound.is_number) return bound;
  if (!is_integer(dtype) || dtype == DType::Int64) {
    bound.graph().check_fits(bound, dtype);
    return bound;
  }
  const Expr lowest = Expr::constant(Scalar::lowest(dtype), DType::Int64);
  const Expr highest = Expr::constant(Scalar::highest(dtype), DType::Int64);
  const auto saturate = [&](const Expr& x) {
    return cast(minimum(maximum(x, lowest), highest), dtype);
  };
  const auto leaves_some = [&](const Expr& x) {
    return side == Bound::Lower ? x <= highest : x >= lowest;
  };
  const graph::Value wide = graph::cast(bound, DType::Int64);
  return graph::require(graph::map(saturate, wide), graph::map(leaves_some, wide),
                        "a bound of clamp or hardtanh leaves no value that the dtype can hold");
}

}  // namespace pumice::ops
