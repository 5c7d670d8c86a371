// Running sums, products and extremes.
#include "graph/scan.h"
#include "ops/reductions.h"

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

// The index is that of the last element to equal the running extreme, or of the last NaN.
template <Scan kScan>
Values running_extreme(const Value& self, std::int64_t dim) {
  dim = wrap_dim(dim, self.rank());
  if (self.rank() == 0) return {copy(self), full(self.graph(), {}, 0, DType::Int64)};
  const Value x = cast(self, std::max(widened(self.dtype()), DType::Int32));
  const Value extremes = scan(kScan, x, dim);
  const auto if_extreme = [](const Expr& own, const Expr& extreme, const Expr& i) {
    return where((own == extreme) | isnan(own), i, 0);
  };
  const Value marks =
      map(if_extreme, x, extremes, coordinate(self.graph(), self.sizes(), dim, DType::Int32));
  return {cast(extremes, self.dtype()), cast(scan(Scan::Max, marks, dim), DType::Int64)};
}

Value logcumsumexp(const Value& self, std::int64_t dim) {
  dim = wrap_dim(dim, self.rank());
  check_floating(self);
  check(self.dtype() != DType::Float64, Fault::Unsupported,
        "Vulkan cannot compute this in float64");
  return cast(scan(Scan::LogSumExp, widen(self), dim), self.dtype());
}

const Family kScans([](Registry& ops) {
  ops.define("cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)",
             running_extreme<Scan::Max>);
  ops.define("cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)",
             running_extreme<Scan::Min>);
  ops.define("logcumsumexp(Tensor self, int dim) -> Tensor", logcumsumexp);
  ops.define("_logcumsumexp(Tensor self, int dim) -> Tensor", logcumsumexp);
  ops.define("cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
             cumulative<Scan::Sum>);
  ops.define("cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
             cumulative<Scan::Product>);
});

}  // namespace
}  // namespace pumice::ops
