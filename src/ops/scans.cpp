// Running sums and products.
#include "graph/scan.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

template <Scan kScan>
Value cumulative(const Value& self, std::int64_t dim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(is_floating(self.dtype()) ? self.dtype() : DType::Int64);
  dim = wrap_dim(dim, self.rank());
  check(result != DType::Bool || self.rank() == 0 || self.numel() == 0, Fault::NotImplemented,
        "not implemented for a result of dtype {}", result);
  return cast(scan(kScan, widen(cast(self, result)), dim), result);
}

const Family kScans([](Registry& ops) {
  ops.define("cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
             cumulative<Scan::Sum>);
  ops.define("cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
             cumulative<Scan::Product>);
});

}  // namespace
}  // namespace pumice::ops
