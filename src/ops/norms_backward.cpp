// The gradients of layer, RMS, group and batch normalisation.
#include "ops/memory_format.h"
#include "ops/norms.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

// What a backward pass starts from. All is widened, and broadcasts to the input.
//
// Each use of the standardized input is one map of these. A node that several kernels shared would
// go through memory, in float32.
struct Saved {
  Value grad;
  Value input;
  Value mean;
  Value inverse_deviation;

  // The gradient times the standardized input.
  Value products() const {
    const auto product = [](const Expr& g, const Expr& x, const Expr& centre, const Expr& scale) {
      return g * ((x - centre) * scale);
    };
    return map(product, grad, input, mean, inverse_deviation);
  }

  // `sum` and `dot` add up the weighted gradient and its products, over `count` elements.
  Value input_gradient(const Value& weight, const Value& sum, const Value& dot,
                       std::int64_t count) const {
    const auto slope = [](const Expr& g, const Expr& x, const Expr& centre, const Expr& scale,
                          const Expr& w, const Expr& total, const Expr& along, const Expr& share) {
      return (g * w - total * share - (x - centre) * (scale * along * share)) * scale;
    };
    const Value share = grad.graph().number(1 / static_cast<double>(count), grad.dtype());
    return map(slope, grad, input, mean, inverse_deviation, weight, sum, dot, share);
  }

  // The same for statistics along `dims`, with a weight that varies along them.
  Value input_gradient(const Value& weight, const Dims& dims, bool is_centred) const {
    const Saved weighted{grad * weight, input, mean, inverse_deviation};
    const Value dot = reduce(Reduction::Sum, weighted.products(), dims, true);
    const Value sum = is_centred ? reduce(Reduction::Sum, weighted.grad, dims, true) : mean;
    return input_gradient(weight, sum, dot, reduced_count(input, dims));
  }
};

void check_norm_gradient(const Value& grad, const Value& input, const Ints& mask,
                         std::size_t results) {
  check_floating(input);
  check(grad.dtype() == input.dtype() && grad.sizes() == input.sizes(),
        "the gradient is {} {}, and the input is {} {}", grad.dtype(), grad.sizes(), input.dtype(),
        input.sizes());
  check(mask.size() == results, "output_mask must have {} values, got {}", results, mask);
}

// A parameter as in `norm_parameter`, or `missing` everywhere.
Value given_or(int missing, std::string_view name, const OptionalValue& given, const Value& input,
               const Shape& sizes) {
  return norm_parameter(name, given, input, sizes)
      .value_or(input.graph().number(missing, widened(input.dtype())));
}

// Sums to the gradient of a parameter, which has the input's dtype if it is missing.
Value parameter_gradient(const Value& terms, const Dims& dims, const OptionalValue& parameter,
                         const Value& input) {
  return cast(reduce(Reduction::Sum, terms, dims, false), parameter.value_or(input).dtype());
}

// With no mean, this is RMS norm.
Values layer_norm_backward(const Value& grad, const Value& input, const Shape& shape,
                           const OptionalValue& mean, const Value& rstd,
                           const OptionalValue& weight, const OptionalValue& bias,
                           const Ints& mask) {
  check_norm_gradient(grad, input, mask, mean ? 3 : 2);
  const Dims dims = normalized_dims(input, shape);
  const Dims rows = other_dims(dims, input.rank());
  Shape per_row = pick(input.sizes(), rows);
  per_row.resize(input.rank(), 1);
  const Saved saved{widen(grad), widen(input), given_or(0, "mean", mean, input, per_row),
                    given_or(1, "rstd", rstd, input, per_row)};
  Values results(mask.size());
  if (mask[0] != 0) {
    const Value scale = given_or(1, "weight", weight, input, shape);
    results[0] =
        contiguous(cast(saved.input_gradient(scale, dims, mean.has_value()), input.dtype()));
  }
  if (mask[1] != 0) results[1] = parameter_gradient(saved.products(), rows, weight, input);
  if (mean && mask[2] != 0) results[2] = parameter_gradient(saved.grad, rows, bias, input);
  return results;
}

Values group_norm_backward(const Value& grad, const Value& input, const Value& mean,
                           const Value& rstd, const OptionalValue& weight, std::int64_t batch,
                           std::int64_t channels, std::int64_t area, std::int64_t groups,
                           const Ints& mask) {
  check_norm_gradient(grad, input, mask, 3);
  const Shape sizes = grouped_sizes(input, batch, channels, area, groups);
  const Saved saved{widen(reshape(grad, sizes)), widen(reshape(input, sizes)),
                    given_or(0, "mean", mean, input, {batch, groups, 1, 1}),
                    given_or(1, "rstd", rstd, input, {batch, groups, 1, 1})};
  // Sums over the area serve all three results.
  const Value sums = reduce(Reduction::Sum, saved.grad, {3}, true);
  const Value dots = reduce(Reduction::Sum, saved.products(), {3}, true);
  Values results(3);
  if (mask[0] != 0) {
    const Value scale = given_or(1, "weight", weight, input, {groups, sizes[2], 1});
    const Value result =
        saved.input_gradient(scale, reduce(Reduction::Sum, sums * scale, {2}, true),
                             reduce(Reduction::Sum, dots * scale, {2}, true), sizes[2] * area);
    results[0] = in_format_of(input, reshape(cast(result, input.dtype()), input.sizes()));
  }
  if (mask[1] != 0) results[1] = reshape(parameter_gradient(dots, {0}, weight, input), {channels});
  if (mask[2] != 0) results[2] = reshape(parameter_gradient(sums, {0}, weight, input), {channels});
  return results;
}

Values batch_norm_backward(const Value& grad, const Value& input, const OptionalValue& weight,
                           const OptionalValue& running_mean, const OptionalValue& running_var,
                           const OptionalValue& save_mean, const OptionalValue& save_invstd,
                           bool training, double eps, const Ints& mask) {
  check_norm_gradient(grad, input, mask, 3);
  const OptionalValue& mean = training ? save_mean : running_mean;
  const OptionalValue& spread = training ? save_invstd : running_var;
  check(mean && spread, "needs the {} statistics", training ? "saved" : "running");
  const Shape per_channel = per_channel_sizes(input);
  const Value deviation = given_or(1, "the variance", spread, input, per_channel);
  const Saved saved{widen(grad), widen(input), given_or(0, "the mean", mean, input, per_channel),
                    training ? deviation : inverse_deviation(deviation, eps)};
  const Dims dims = other_dims({1}, input.rank());
  const Value sum = reduce(Reduction::Sum, saved.grad, dims, true);
  const Value dot = reduce(Reduction::Sum, saved.products(), dims, true);

  Values results(3);
  if (mask[0] != 0) {
    const Value one = input.graph().number(1, sum.dtype());
    const Value unweighted = training
                                 ? saved.input_gradient(one, sum, dot, reduced_count(input, dims))
                                 : saved.grad * saved.inverse_deviation;
    const Value result = unweighted * given_or(1, "weight", weight, input, per_channel);
    results[0] = in_format_of(input, cast(result, input.dtype()));
  }
  const DType dtype = weight.value_or(input).dtype();
  if (mask[1] != 0) results[1] = cast(squeezed(dot, dims, false), dtype);
  if (mask[2] != 0) results[2] = cast(squeezed(sum, dims, false), dtype);
  return results;
}

const Family kNormGradients([](Registry& ops) {
  ops.define(
      "native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, "
      "Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> "
      "(Tensor, Tensor, Tensor)",
      layer_norm_backward);
  ops.define(
      "_fused_rms_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape, "
      "Tensor rstd, Tensor? weight, bool[2] output_mask) -> (Tensor, Tensor)",
      [](const Value& grad, const Value& input, const Shape& shape, const Value& rstd,
         const OptionalValue& weight, const Ints& mask) {
        return layer_norm_backward(grad, input, shape, {}, rstd, weight, {}, mask);
      });
  ops.define(
      "native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, "
      "Tensor? weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) -> "
      "(Tensor, Tensor, Tensor)",
      group_norm_backward);
  ops.define(
      "native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, "
      "Tensor? running_mean, Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, "
      "bool train, float eps, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
      batch_norm_backward);
});

}  // namespace
}  // namespace pumice::ops
