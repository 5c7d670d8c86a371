// Softmax and its relatives. Each subtracts the row's maximum, so that no exponential overflows.
#include "ops/elementwise.h"
#include "ops/losses.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

// exp(x - peak), and its sum along each row.
struct Exponentials {
  Value terms;
  Value total;
};

Exponentials exponentials(const Value& x, const Value& peak, const Dims& dims, DType result) {
  const auto term = [&](const Expr& a, const Expr& b) {
    return size_of(result) == 2 ? coarse_exp(a - b) : exp(a - b);
  };
  const Value terms = map(term, x, peak);
  return {terms, reduce(Reduction::Sum, terms, dims, true)};
}

Value peak_of(const Value& x, const Dims& dims) { return reduce(Reduction::Max, x, dims, true); }

// One division a row, rather than one an element.
Expr share(const Expr& term, const Expr& total) { return term * (1 / total); }

DType result_dtype(const Value& self, bool half_to_float) {
  check_floating(self);
  check(!half_to_float || self.dtype() == DType::Float16,
        "half_to_float needs a float16 input, got {}", self.dtype());
  return half_to_float ? DType::Float32 : self.dtype();
}

Value softmax(const Value& self, std::int64_t dim, bool half_to_float) {
  const DType dtype = result_dtype(self, half_to_float);
  const Dims dims = reduced_dims(self, Ints{dim});
  const Value x = widen(self);
  const auto [terms, total] = exponentials(x, peak_of(x, dims), dims, dtype);
  return contiguous(cast(map(share, terms, total), dtype));
}

// Gives zeros, not NaN, for a row that is masked entirely.
Value safe_softmax(const Value& self, std::int64_t dim, std::optional<DType> dtype) {
  const Value input = cast(self, dtype.value_or(self.dtype()));
  check_floating(input);
  const Dims dims = reduced_dims(self, Ints{dim});
  const Value x = widen(input);
  const Value peak = peak_of(x, dims);
  const auto [terms, total] = exponentials(x, peak, dims, input.dtype());
  const auto safe_share = [](const Expr& term, const Expr& sum, const Expr& greatest) {
    return where(isinf(greatest) & (greatest < 0), 0, share(term, sum));
  };
  return contiguous(cast(map(safe_share, terms, total, peak), input.dtype()));
}

Value log_softmax(const Value& self, std::int64_t dim, bool half_to_float) {
  const DType dtype = result_dtype(self, half_to_float);
  const Dims dims = reduced_dims(self, Ints{dim});
  const Value x = widen(self);
  const Value peak = peak_of(x, dims);
  // Adding the logarithm to a large peak first would round it away.
  const auto logarithm = [](const Expr& a, const Expr& greatest, const Expr& sum) {
    return (a - greatest) - log(sum);
  };
  return contiguous(cast(map(logarithm, x, peak, exponentials(x, peak, dims, dtype).total), dtype));
}

Value logsumexp(const Value& self, const Ints& dim, bool keepdim) {
  const DType dtype = promoted(Promote::IntToFloat, {self});
  const Dims dims = reduced_dims(self, dim);
  const Value x = widen(cast(self, dtype));
  const Value peak = peak_of(x, dims);
  const auto logarithm = [](const Expr& greatest, const Expr& sum) {
    return where(isinf(greatest), greatest, log(sum) + greatest);
  };
  const Value result = map(logarithm, peak, exponentials(x, peak, dims, dtype).total);
  return squeezed(cast(result, dtype), dims, keepdim);
}

Dims gradient_dims(const Value& grad, const Value& output, std::int64_t dim) {
  check_floating(output);
  check(grad.dtype() == output.dtype() && grad.sizes() == output.sizes(),
        "the gradient is {} {}, and the output is {} {}", grad.dtype(), grad.sizes(),
        output.dtype(), output.sizes());
  return reduced_dims(output, Ints{dim});
}

Value softmax_backward(const Value& grad, const Value& output, std::int64_t dim, DType dtype) {
  const Dims dims = gradient_dims(grad, output, dim);
  const Value g = widen(grad);
  const Value y = widen(output);
  return contiguous(cast(y * (g - reduce(Reduction::Sum, g * y, dims, true)), dtype));
}

Value log_softmax_backward(const Value& grad, const Value& output, std::int64_t dim, DType dtype) {
  const Dims dims = gradient_dims(grad, output, dim);
  const auto slope = [](const Expr& g, const Expr& y, const Expr& sum) { return g - exp(y) * sum; };
  const std::optional<Value> known =
      dims.empty() ? std::nullopt : sums_of_nll_gradient(grad, dims[0]);
  const Value total = known ? *known : reduce(Reduction::Sum, widen(grad), dims, true);
  return contiguous(cast(map(slope, widen(grad), widen(output), total), dtype));
}

const Family kSoftmax([](Registry& ops) {
  ops.define("_softmax(Tensor self, int dim, bool half_to_float) -> Tensor", softmax);
  ops.define("_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", safe_softmax);
  ops.define("_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor", log_softmax);
  constexpr std::string_view kBackward =
      "_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType input_dtype) -> "
      "Tensor";
  ops.define(fmt::format("_softmax{}", kBackward), softmax_backward);
  ops.define(fmt::format("_log_softmax{}", kBackward), log_softmax_backward);
  ops.define("logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", logsumexp)
      .casts_output = true;
});

}  // namespace
}  // namespace pumice::ops
