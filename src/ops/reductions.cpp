// Sums, products, means, variances and vector norms.
#include "ops/reductions.h"

#include <algorithm>
#include <cmath>

#include "ops/complex.h"

namespace pumice::ops {

Dims reduced_dims(const Value& x, const std::optional<Ints>& dims) {
  if (!dims || dims->empty()) return all_dims(x.rank());
  const Dims wrapped = wrap_dims(*dims, x.rank());
  return x.rank() == 0 ? Dims() : wrapped;
}

std::int64_t reduced_count(const Value& x, const Dims& dims) {
  return numel(pick(x.sizes(), dims));
}

Value squeezed(const Value& result, const Dims& dims, bool keepdim) {
  return keepdim ? result : reshape(result, pick(result.sizes(), other_dims(dims, result.rank())));
}

void check_floating(const Value& x, Fault fault) {
  check(is_floating(x.dtype()), fault, "needs a floating dtype, got {}", x.dtype());
}

Moments moments(const Value& x, const Dims& dims) {
  const std::int64_t count = reduced_count(x, dims);
  const Value mean = reduce(Reduction::Sum, x, dims, true) / count;
  const Value rough = x - mean;
  // The second pass also measures the mean's rounding error, so a constant row deviates by 0.
  const Value excess = reduce(Reduction::Sum, rough, dims, true);
  const Value error = excess / std::max<std::int64_t>(count, 1);
  const auto corrected = [](const Expr& squares, const Expr& sum, const Expr& shift) {
    return where(isinf(squares), squares, maximum(squares - sum * shift, 0));
  };
  const Value squares = reduce(Reduction::Sum, rough * rough, dims, true);
  return {mean, rough - error, map(corrected, squares, excess, error)};
}

namespace {

using OptionalDims = std::optional<Ints>;
using OptionalDType = std::optional<DType>;

Value accumulate(Reduction reduction, const Value& self, const OptionalDims& dim, bool keepdim,
                 OptionalDType dtype) {
  const DType result =
      dtype.value_or(category(self.dtype()) >= Category::Floating ? self.dtype() : DType::Int64);
  const auto reduced = [&](const Value& x) {
    return reduce(reduction, x, reduced_dims(self, dim), keepdim);
  };
  return cast(by_parts(widen(cast(self, result)), reduced), result);
}

Value sum(const Value& self, const OptionalDims& dim, bool keepdim, OptionalDType dtype) {
  return accumulate(Reduction::Sum, self, dim, keepdim, dtype);
}

Value nansum(const Value& self, const OptionalDims& dim, bool keepdim, OptionalDType dtype) {
  if (!is_floating(self.dtype())) return sum(self, dim, keepdim, dtype);
  const auto without_nan = [](const Expr& x) { return where(isnan(widen(x)), 0, x); };
  return sum(map(without_nan, self), dim, keepdim, dtype);
}

Value mean(const Value& self, const OptionalDims& dim, bool keepdim, OptionalDType dtype) {
  const DType result = dtype.value_or(self.dtype());
  check(category(result) >= Category::Floating, Fault::NotImplemented,
        "needs a floating dtype, got {}", result);
  const Dims dims = reduced_dims(self, dim);
  const auto average = [&](const Value& x) {
    return reduce(Reduction::Sum, x, dims, keepdim) / reduced_count(self, dims);
  };
  return cast(by_parts(cast(self, widened(result)), average), result);
}

Value count_nonzero(const Value& self, const Ints& dim) {
  const Dims dims = reduced_dims(self, dim);
  const DType counter = reduced_count(self, dims) <= INT32_MAX ? DType::Int32 : DType::Int64;
  return cast(sum(cast(self, DType::Bool), dims, false, counter), DType::Int64);
}

enum class Spread : std::uint8_t { Variance, Deviation };

template <Spread Kind>
Values spread_and_mean(const Value& self, const OptionalDims& dim,
                       const std::optional<Scalar>& correction, bool keepdim) {
  check_floating(self);
  const Dims dims = reduced_dims(self, dim);
  const Moments found = moments(widen(self), dims);
  const double freedom =
      static_cast<double>(reduced_count(self, dims)) - correction.value_or(1).to_double();
  Value spread = found.squares / std::max(freedom, 0.0);
  if (Kind == Spread::Deviation) spread = map([](const Expr& x) { return sqrt(x); }, spread);
  const auto finish = [&](const Value& x) {
    return squeezed(cast(x, self.dtype()), dims, keepdim);
  };
  return {finish(spread), finish(found.mean)};
}

template <Spread Kind>
Value spread(const Value& self, const OptionalDims& dim, const std::optional<Scalar>& correction,
             bool keepdim) {
  return spread_and_mean<Kind>(self, dim, correction, keepdim)[0];
}

Value norm_of(const Value& x, double order, const Dims& dims, bool keepdim) {
  const auto total = [&](const Value& terms) {
    return reduce(Reduction::Sum, terms, dims, keepdim);
  };
  const auto power = [&](const Value& base, double exponent) {
    return map([](const Expr& a, const Expr& b) { return pow(a, b); }, base,
               x.graph().number(exponent, x.dtype()));
  };
  const Value sizes = map([](const Expr& a) { return abs(a); }, x);
  if (order == 0) return total(cast(cast(x, DType::Bool), x.dtype()));
  if (order == 1 || reduced_count(x, dims) <= 1) return total(sizes);
  if (order == 2) return map([](const Expr& a) { return sqrt(a); }, total(x * x));
  if (std::isinf(order)) {
    return reduce(order > 0 ? Reduction::Max : Reduction::Min, sizes, dims, keepdim);
  }
  return power(total(power(sizes, order)), 1 / order);
}

Value vector_norm(const Value& self, double order, const OptionalDims& dim, bool keepdim,
                  OptionalDType dtype) {
  if (is_complex(self.dtype())) {
    check(dtype.value_or(self.dtype()) == self.dtype(), "dtype must be complex, like the input");
    return vector_norm(map([](const Expr& z) { return abs(z); }, self), order, dim, keepdim, {});
  }
  check_floating(self);
  check(!dtype || is_floating(*dtype), "dtype must be floating, like the input");
  const DType result = dtype.value_or(self.dtype());
  check(promote(self.dtype(), result) == result, "dtype {} cannot hold the input's {}", result,
        self.dtype());
  const Dims dims = reduced_dims(self, dim);
  check(reduced_count(self, dims) > 0 || (order >= 0 && !std::isinf(order)),
        "the norm of order {} has no value over no elements, got sizes {}", order, self.sizes());
  return cast(norm_of(cast(self, widened(result)), order, dims, keepdim), result);
}

const Family kSums([](Registry& ops) {
  ops.define("sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
             [](const Value& self, OptionalDType dtype) { return sum(self, {}, false, dtype); });
  ops.define(
      "sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> "
      "Tensor",
      sum);
  ops.define(
      "nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
      "Tensor",
      nansum);
  ops.define("mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
             [](const Value& self, OptionalDType dtype) { return mean(self, {}, false, dtype); });
  ops.define(
      "mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      mean);
  ops.define("prod(Tensor self, *, ScalarType? dtype=None) -> Tensor",
             [](const Value& self, OptionalDType dtype) {
               return accumulate(Reduction::Product, self, {}, false, dtype);
             });
  ops.define(
      "prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      [](const Value& self, std::int64_t dim, bool keepdim, OptionalDType dtype) {
        return accumulate(Reduction::Product, self, Ints{dim}, keepdim, dtype);
      });
  ops.define("count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor", count_nonzero);
  ops.define("count_nonzero(Tensor self, int? dim=None) -> Tensor",
             [](const Value& self, std::optional<std::int64_t> dim) {
               return count_nonzero(self, dim ? Ints{*dim} : Ints());
             });
});

const Family kSpreads([](Registry& ops) {
  const auto schema = [](std::string_view name, std::string_view returns) {
    return fmt::format(
        "{}.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, "
        "bool keepdim=False) -> {}",
        name, returns);
  };
  ops.define(schema("var", "Tensor"), spread<Spread::Variance>).casts_output = true;
  ops.define(schema("std", "Tensor"), spread<Spread::Deviation>).casts_output = true;
  ops.define(schema("var_mean", "(Tensor, Tensor)"), spread_and_mean<Spread::Variance>);
  ops.define(schema("std_mean", "(Tensor, Tensor)"), spread_and_mean<Spread::Deviation>);
  ops.define(
      "linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      vector_norm);
});

}  // namespace
}  // namespace pumice::ops
