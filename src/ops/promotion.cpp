#include "ops/promotion.h"

#include <array>
#include <optional>

#include "base/error.h"

namespace pumice::ops {

DType result_type(const graph::Values& operands) {
  const DType default_float = operands[0].graph().default_float();
  std::array<std::optional<DType>, 3> by_rank;  // with dims, 0-d, numbers
  for (const graph::Value& x : operands) {
    const bool is_python_float = x.is_number && is_floating(x.dtype());
    const DType dtype = is_python_float ? default_float : x.dtype();
    std::optional<DType>& joined = by_rank[x.is_number ? 2 : x.rank() == 0 ? 1 : 0];
    joined = promote(joined.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType> dtype : by_rank) {
    if (!dtype || (result && category(*dtype) <= category(*result))) continue;
    const DType parts = result && is_floating(*result) ? *result : default_float;
    check(!result || !is_complex(*dtype) || parts == DType::Float32, Fault::Unsupported,
          "complex numbers of {} have no kernels", parts);
    result = dtype;
  }
  return *result;
}

}  // namespace pumice::ops
