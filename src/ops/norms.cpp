// Layer, group and batch normalisation. Statistics have the widened dtype, as they do on CUDA.
#include "ops/norms.h"

#include <algorithm>

#include "ops/memory_format.h"
#include "ops/reductions.h"

namespace pumice::ops {

using OptionalValue = std::optional<Value>;

OptionalValue norm_parameter(std::string_view name, const OptionalValue& given, const Value& input,
                             const Shape& sizes) {
  if (!given) return std::nullopt;
  check(given->dtype() == input.dtype() || given->dtype() == widened(input.dtype()),
        "expected {} to have the input's dtype {}, got {}", name, input.dtype(), given->dtype());
  check(given->numel() == numel(sizes), "expected {} to have {} elements, got sizes {}", name,
        numel(sizes), given->sizes());
  return widen(reshape(*given, sizes));
}

Value inverse_deviation(const Value& variance, double eps) {
  return map([](const Expr& a, const Expr& b) { return rsqrt(a + b); }, variance,
             variance.graph().number(eps, variance.dtype()));
}

Dims normalized_dims(const Value& input, const Shape& shape) {
  const std::int64_t first = input.rank() - std::ssize(shape);
  check(!shape.empty() && first >= 0 &&
            std::equal(shape.begin(), shape.end(), input.sizes().begin() + first),
        "normalized_shape {} must be one or more of the input's last sizes, got {}", shape,
        input.sizes());
  return other_dims(all_dims(first), input.rank());
}

Shape grouped_sizes(const Value& input, std::int64_t batch, std::int64_t channels,
                    std::int64_t area, std::int64_t groups) {
  check(groups > 0 && channels % groups == 0, "{} channels do not divide into {} groups", channels,
        groups);
  check(input.numel() == batch * channels * area, "sizes {} do not hold {} x {} x {} elements",
        input.sizes(), batch, channels, area);
  return {batch, groups, channels / groups, area};
}

Shape per_channel_sizes(const Value& input) {
  const std::int64_t channels = input.size(1);
  Shape sizes(input.rank(), 1);
  sizes[1] = channels;
  return sizes;
}

namespace {

Value scale_and_shift(Value x, const OptionalValue& weight, const OptionalValue& bias) {
  if (weight) x = x * *weight;
  return bias ? x + *bias : x;
}

// The input at mean 0 and variance 1 along some dims, and its statistics with those dims kept.
struct Standardized {
  Moments moments;
  Value inverse_deviation;
  Value values;
};

Standardized standardize(const Value& input, const Dims& dims, double eps) {
  const Moments found = moments(widen(input), dims);
  const Value inverse = inverse_deviation(found.squares / reduced_count(input, dims), eps);
  return {found, inverse, found.deviations * inverse};
}

Values native_layer_norm(const Value& input, const Shape& shape, const OptionalValue& weight,
                         const OptionalValue& bias, double eps) {
  check_floating(input);
  const Dims dims = normalized_dims(input, shape);
  for (const OptionalValue& given : {weight, bias}) {
    if (!given) continue;
    check(given->sizes() == shape, "expected weight and bias of sizes {}, got {}", shape,
          given->sizes());
  }
  const Standardized x = standardize(input, dims, eps);
  const Value result = scale_and_shift(x.values, norm_parameter("weight", weight, input, shape),
                                       norm_parameter("bias", bias, input, shape));
  return {contiguous(cast(result, input.dtype())), x.moments.mean, x.inverse_deviation};
}

Values native_group_norm(const Value& input, const OptionalValue& weight, const OptionalValue& bias,
                         std::int64_t batch, std::int64_t channels, std::int64_t area,
                         std::int64_t groups, double eps) {
  check_floating(input);
  const Value grouped = reshape(input, grouped_sizes(input, batch, channels, area, groups));
  const Shape per_channel{groups, channels / groups, 1};
  const Standardized x = standardize(grouped, {2, 3}, eps);
  const Value result =
      scale_and_shift(x.values, norm_parameter("weight", weight, input, per_channel),
                      norm_parameter("bias", bias, input, per_channel));
  return {in_format_of(input, reshape(cast(result, input.dtype()), input.sizes())),
          reshape(x.moments.mean, {batch, groups}), reshape(x.inverse_deviation, {batch, groups})};
}

// Gives the output and the two saved statistics, then the new value of each running statistic.
Values batch_norm_functional(const Value& input, const OptionalValue& weight,
                             const OptionalValue& bias, const OptionalValue& running_mean,
                             const OptionalValue& running_var, bool training, double momentum,
                             double eps) {
  check_floating(input);
  const std::int64_t channels = input.size(1);
  check(running_mean.has_value() == running_var.has_value(), Fault::Value,
        "running_mean and running_var must be given together");
  check(training || running_mean, "running_mean and running_var are needed in evaluation mode");
  const Shape per_channel = per_channel_sizes(input);
  const OptionalValue old_mean = norm_parameter("running_mean", running_mean, input, per_channel);
  const OptionalValue old_var = norm_parameter("running_var", running_var, input, per_channel);
  const auto output = [&](const Value& x) {
    const Value result = scale_and_shift(x, norm_parameter("weight", weight, input, per_channel),
                                         norm_parameter("bias", bias, input, per_channel));
    return in_format_of(input, cast(result, input.dtype()));
  };
  if (!training) {
    const Value none = full(input.graph(), {0}, 0, widened(input.dtype()));
    return {output((widen(input) - *old_mean) * inverse_deviation(*old_var, eps)), none, none,
            *running_mean, *running_var};
  }

  check(input.numel() > 0, "needs at least one element to train on, got sizes {}", input.sizes());
  const Dims dims = other_dims({1}, input.rank());
  const std::int64_t count = reduced_count(input, dims);
  const Value x = widen(input);
  const Moments found = moments(x, dims);
  const Value inverse = inverse_deviation(found.squares / count, eps);
  // The output starts again from the input. In a program it may be another kernel than the sums,
  // and deviations that both read would go through memory.
  const Value mean = found.mean + reduce(Reduction::Sum, x - found.mean, dims, true) / count;
  Values results{output((x - mean) * inverse), reshape(mean, {channels}),
                 reshape(inverse, {channels})};
  if (!running_mean) return results;
  const auto update = [&](const Value& running, const Value& old, const Value& seen) {
    const Value blend = seen * momentum + old * (1 - momentum);
    results.push_back(reshape(cast(blend, running.dtype()), running.sizes()));
  };
  update(*running_mean, *old_mean, mean);
  update(*running_var, *old_var, found.squares / (count - 1));
  return results;
}

Values native_batch_norm(const Value& input, const OptionalValue& weight, const OptionalValue& bias,
                         const OptionalValue& running_mean, const OptionalValue& running_var,
                         bool training, double momentum, double eps) {
  Values results = batch_norm_functional(input, weight, bias, running_mean, running_var, training,
                                         momentum, eps);
  if (training && running_mean && running_var) {
    input.graph().write(*running_mean, results[3]);
    input.graph().write(*running_var, results[4]);
  }
  results.resize(3);
  return results;
}

const Family kNorms([](Registry& ops) {
  ops.define(
      "native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, "
      "float eps) -> (Tensor, Tensor, Tensor)",
      native_layer_norm);
  ops.define(
      "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, "
      "SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
      native_group_norm);
  ops.define(
      "native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      native_batch_norm);
  ops.define(
      "_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, "
      "Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor)",
      native_batch_norm);
  ops.define(
      "_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, "
      "bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      [](const Value& input, const OptionalValue& weight, const OptionalValue& bias, bool training,
         double momentum, double eps) {
        return native_batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
      });
  ops.define(
      "_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, "
      "Tensor running_mean, Tensor running_var, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor)",
      [](const Value& input, const OptionalValue& weight, const OptionalValue& bias,
         const Value& mean, const Value& var, double momentum, double eps) {
        return native_batch_norm(input, weight, bias, mean, var, false, momentum, eps);
      });
  ops.define(
      "_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, "
      "Tensor running_mean, Tensor running_var, bool training, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)",
      batch_norm_functional);
});

}  // namespace
}  // namespace pumice::ops
