// Scaling by a norm: of activations, of weights, and of each instance.
#include <algorithm>
#include <limits>

#include "ops/call.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;
using OptionalDType = std::optional<DType>;

Values rms_norm(const Value& input, const Shape& shape, const OptionalValue& weight,
                std::optional<double> eps) {
  check_floating(input);
  const std::int64_t first = input.rank() - std::ssize(shape);
  check(first >= 0, Fault::Value, "normalized_shape {} has more dims than sizes {}", shape,
        input.sizes());
  check(!shape.empty() && std::equal(shape.begin(), shape.end(), input.sizes().begin() + first),
        "normalized_shape {} must be one or more of the input's last sizes, got {}", shape,
        input.sizes());
  const Value x = widen(input);
  const Dims dims = other_dims(all_dims(first), input.rank());
  const double least = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
  const Value inverse = map([](const Expr& a, const Expr& b) { return rsqrt(a + b); },
                            reduce(Reduction::Sum, x * x, dims, true) / numel(shape),
                            x.graph().number(eps.value_or(least), x.dtype()));
  if (!weight) return {cast(x * inverse, input.dtype()), inverse};
  check(weight->sizes() == shape, "expected a weight of sizes {}, got {}", shape, weight->sizes());
  return {cast(x * inverse * cast(*weight, x.dtype()), input.dtype()), inverse};
}

Value norm(const Value& self, const std::optional<Scalar>& order, const Ints& dims, bool keepdim,
           OptionalDType dtype) {
  const Value x = cast(self, dtype.value_or(self.dtype()));
  return call("linalg_vector_norm", x, order.value_or(2), dims, keepdim, std::optional<bool>());
}

// Of each slice along `dim`, widened and with all dims kept.
Value slice_norms(const Value& x, const Scalar& order, std::int64_t dim) {
  check_floating(x);
  const Value padded = unsqueeze(widen(x), x.rank());
  const Dims dims = other_dims({wrap_dim(dim, x.rank())}, padded.rank());
  return select(norm(padded, order, dims, true, {}), x.rank(), 0);
}

Value renorm(const Value& self, const Scalar& order, std::int64_t dim, double most) {
  check(self.rank() > 1, "needs at least 2 dims, got sizes {}", self.sizes());
  check(order.to_double() > 0 && most >= 0,
        "p must be positive and maxnorm must not be negative, got {} and {}", order.to_double(),
        most);
  const auto limited = [](const Expr& x, const Expr& size, const Expr& limit) {
    return widen(x) * where(size > limit, limit / (size + 1e-7), 1);
  };
  const Value sizes = slice_norms(self, order, dim);
  const Value result = map(limited, self, sizes, self.graph().number(most, sizes.dtype()));
  return contiguous(cast(result, self.dtype()));
}

Values weight_norm(const Value& v, const Value& g, std::int64_t dim) {
  const Value sizes = slice_norms(v, 2, dim);
  check(g.dtype() == v.dtype() && g.numel() == sizes.numel(),
        "g must be {} and have {} elements, got {} of sizes {}", v.dtype(), sizes.numel(),
        g.dtype(), g.sizes());
  const Value w = widen(v) * (widen(reshape(g, sizes.sizes())) / sizes);
  return {contiguous(cast(w, v.dtype())), reshape(sizes, g.sizes())};
}

// As nn.utils.weight_norm has it, dim -1 means one norm for the whole weight.
Value weight_norm_or_whole(const Value& v, const Value& g, std::int64_t dim) {
  if (dim != -1) return weight_norm(v, g, dim)[0];
  return select(weight_norm(unsqueeze(v, 0), g, 0)[0], 0, 0);
}

Values weight_norm_backward(const Value& grad, const Value& v, const Value& g, const Value& norms,
                            std::int64_t dim) {
  const Dims dims = other_dims({wrap_dim(dim, v.rank())}, v.rank());
  const Value along = reduce(Reduction::Sum, widen(grad) * widen(v), dims, true);
  const Value sizes = widen(reshape(norms, along.sizes()));
  const Value gain = widen(reshape(g, along.sizes())) / sizes;
  const Value grad_v = gain * (widen(grad) - widen(v) * (along / (sizes * sizes)));
  return {contiguous(cast(grad_v, v.dtype())), reshape(cast(along / sizes, g.dtype()), g.sizes())};
}

Value instance_norm(const Value& input, const OptionalValue& weight, const OptionalValue& bias,
                    const OptionalValue& mean, const OptionalValue& variance, bool uses_input,
                    double momentum, double eps, Unused /*cudnn*/) {
  if (!uses_input) {
    return call("native_batch_norm", input, weight, bias, mean, variance, false, momentum, eps);
  }
  check(!mean && !variance, Fault::Unsupported,
        "running statistics are not updated: put the model in eval mode");
  return call("group_norm", input, input.size(1), weight, bias, eps, false);
}

const Family kNormalize([](Registry& ops) {
  ops.define(
      "_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps) -> "
      "(Tensor, Tensor)",
      rms_norm);
  ops.define(
      "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> "
      "Tensor",
      [](const Value& input, const Shape& shape, const OptionalValue& weight,
         std::optional<double> eps) { return rms_norm(input, shape, weight, eps)[0]; });
  ops.define(
      "instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) "
      "-> Tensor",
      instance_norm);
  ops.define(
      "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, "
      "ScalarType dtype) -> Tensor",
      norm);
  ops.define("renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", renorm);
  ops.define("_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", weight_norm_or_whole);
  ops.define("_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)",
             weight_norm);
  ops.define(
      "_weight_norm_interface_backward(Tensor grad_w, Tensor saved_v, Tensor saved_g, "
      "Tensor saved_norms, int dim) -> (Tensor, Tensor)",
      weight_norm_backward);
});

}  // namespace
}  // namespace pumice::ops
