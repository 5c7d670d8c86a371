#include "ops/promotion.h"

#include <array>
#include <optional>

namespace pumice::ops {

DType result_type(const graph::Values& operands) {
  std::array<std::optional<DType>, 3> by_rank;  // with dims, 0-d, numbers
  for (const graph::Value& x : operands) {
    const bool is_python_float = x.is_number && is_floating(x.dtype());
    const DType dtype = is_python_float ? x.graph().default_float() : x.dtype();
    std::optional<DType>& joined = by_rank[x.is_number ? 2 : x.rank() == 0 ? 1 : 0];
    joined = promote(joined.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType> dtype : by_rank) {
    if (dtype && (!result || category(*dtype) > category(*result))) result = dtype;
  }
  return *result;
}

}  // namespace pumice::ops
