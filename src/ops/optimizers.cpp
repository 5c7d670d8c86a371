#include "ops/optimizers.h"

#include <utility>

#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

// A number, or a tensor with one element.
Value single(std::string_view name, const Value& x, DType dtype) {
  check(x.numel() == 1, "{} must have one element, got sizes {}", name, x.sizes());
  return cast(x.rank() == 0 ? x : reshape(x, {}), dtype);
}

Value choose(const Value& flag, const Value& if_set, const Value& otherwise) {
  return map([](const Expr& x, const Expr& a, const Expr& b) { return where(x != 0, a, b); }, flag,
             if_set, otherwise);
}

// One parameter's step, which computes in the widened dtype and ends in one kernel.
class Update {
 public:
  Update(const Value& parameter, OptionalValue found_inf)
      : parameter_(parameter), found_inf_(std::move(found_inf)) {
    check_floating(parameter);
  }

  Value number(std::string_view name, const Value& x) const {
    return single(name, x, widened(parameter_.dtype()));
  }

  Value read(std::string_view name, const Value& x) const {
    check(x.sizes() == parameter_.sizes() && is_floating(x.dtype()),
          "the parameter is {} {}, and {} is {} {}", parameter_.dtype(), parameter_.sizes(), name,
          x.dtype(), x.sizes());
    return cast(x, widened(parameter_.dtype()));
  }

  // The direction to descend. As on CUDA, a scaled gradient is left unscaled.
  Value gradient(const Value& grad, const OptionalValue& scale, bool maximize) {
    Value g = read("its gradient", grad);
    if (scale) g = set(grad, g / number("grad_scale", *scale));
    return maximize ? map(std::negate(), g) : g;
  }

  // After an overflow the target keeps its value, or gets `otherwise` if it has none yet.
  Value set(const Value& target, const Value& value, const OptionalValue& otherwise = {}) {
    Value stored = cast(value, target.dtype());
    if (found_inf_)
      stored = choose(number("found_inf", *found_inf_), otherwise.value_or(target), stored);
    writes_.emplace_back(target, stored);
    return value;
  }

  // Fusion joins writes that follow one another.
  Values finish() const {
    for (const auto& [target, value] : writes_) target.graph().write(target, value);
    return {};
  }

 private:
  Value parameter_;
  OptionalValue found_inf_;
  std::vector<std::pair<Value, Value>> writes_;
};

// Each beta comes as its complement and its logarithm, since float32 cannot tell 0.999 well enough
// from 1.
Values adam(const Value& parameter, const Value& grad, const Value& average, const Value& squares,
            const OptionalValue& greatest_squares, const Value& step, const Value& rate,
            const Value& weight1, const Value& log_beta1, const Value& weight2,
            const Value& log_beta2, const OptionalValue& decay, const Value& eps, bool is_decoupled,
            bool maximize, const OptionalValue& grad_scale, const OptionalValue& found_inf) {
  Update update(parameter, found_inf);
  const auto setting = [&](const Value& x) { return update.number("each setting", x); };
  const auto blend = [](const Expr& old, const Expr& seen, const Expr& w) {
    return old + w * (seen - old);
  };
  const auto correction = [&](const Value& log_beta) {
    return map([](const Expr& t, const Expr& k) { return -expm1(t * k); },
               update.number("step", step), setting(log_beta));
  };

  Value x = update.read("it", parameter);
  Value g = update.gradient(grad, grad_scale, maximize);
  if (decay && is_decoupled) x = x - x * (setting(rate) * setting(*decay));
  if (decay && !is_decoupled) g = g + x * setting(*decay);
  const Value mean =
      update.set(average, map(blend, update.read("exp_avg", average), g, setting(weight1)));
  // Not a blend, which would turn an overflow into NaN.
  const auto decayed = [](const Expr& old, const Expr& seen, const Expr& w) {
    return (1 - w) * old + w * seen * seen;
  };
  Value power =
      update.set(squares, map(decayed, update.read("exp_avg_sq", squares), g, setting(weight2)));
  if (greatest_squares) {
    const Value old = update.read("max_exp_avg_sq", *greatest_squares);
    power = update.set(*greatest_squares, map(maximum, old, power));
  }
  const auto scale = [](const Expr& v, const Expr& bias, const Expr& least) {
    return sqrt(v) * rsqrt(bias) + least;
  };
  const Value divisor = map(scale, power, correction(log_beta2), setting(eps));
  update.set(parameter, x - setting(rate) / correction(log_beta1) * (mean / divisor));
  return update.finish();
}

Values sgd(const Value& parameter, const Value& grad, const OptionalValue& buffer,
           const OptionalValue& decay, const Value& momentum, const Value& rate,
           const Value& undamped, bool nesterov, bool maximize, bool is_first_step,
           const OptionalValue& grad_scale, const OptionalValue& found_inf) {
  Update update(parameter, found_inf);
  const auto setting = [&](const Value& x) { return update.number("each setting", x); };
  const Value x = update.read("it", parameter);
  Value g = update.gradient(grad, grad_scale, maximize);
  if (decay) g = g + x * setting(*decay);
  if (buffer) {
    const Value old = update.read("its momentum", *buffer);
    const Value velocity =
        is_first_step ? update.set(*buffer, g, parameter.graph().number(0, buffer->dtype()))
                      : update.set(*buffer, old * setting(momentum) + g * setting(undamped));
    g = nesterov ? g + velocity * setting(momentum) : velocity;
  }
  update.set(parameter, x - g * setting(rate));
  return update.finish();
}

Expr is_finite(const Expr& x) { return ~(isinf(x) | isnan(x)); }

Values unscale(const Value& grad, const Value& inverse_scale, const Value& has_overflowed) {
  check_floating(grad);
  const Value x = widen(grad);
  const Value is_bad = map([](const Expr& a) { return ~is_finite(a); }, x);
  grad.graph().write(has_overflowed, reduce(Reduction::Max, is_bad, all_dims(x.rank()), false));
  grad.graph().write(grad, x * single("inv_scale", inverse_scale, x.dtype()));
  return {};
}

Values update_scale(const Value& scale, const Value& tracker, const Value& found_inf,
                    const Value& growth, const Value& backoff, const Value& interval) {
  Graph& graph = scale.graph();
  const Value old = single("the scale", scale, DType::Float32);
  const Value has_failed = single("found_inf", found_inf, DType::Float32);
  const Value none = graph.number(0, DType::Int32);
  const Value streak =
      single("growth_tracker", tracker, DType::Int32) + graph.number(1, DType::Int32);
  const Value left = streak - cast(interval, DType::Int32);
  const auto grown = [](const Expr& x, const Expr& k) { return where(is_finite(x * k), x * k, x); };
  const Value raised = choose(left, old, map(grown, old, cast(growth, DType::Float32)));
  graph.write(scale, choose(has_failed, old * cast(backoff, DType::Float32), raised));
  graph.write(tracker, choose(has_failed, none, choose(left, streak, none)));
  return {};
}

}  // namespace

const Registry& optimizer_steps() {
  static const Registry kSteps = [] {
    Registry steps;
    steps.define(
        "adam(Tensor(a!) self, Tensor(b!) grad, Tensor(c!) exp_avg, Tensor(d!) exp_avg_sq, "
        "Tensor(e!)? max_exp_avg_sq, Tensor step, Tensor lr, float weight1, float log_beta1, "
        "float weight2, float log_beta2, float? weight_decay, float eps, bool is_decoupled, "
        "bool maximize, Tensor? grad_scale, Tensor? found_inf) -> ()",
        adam);
    steps.define(
        "sgd(Tensor(a!) self, Tensor(b!) grad, Tensor(c!)? momentum_buffer, float? weight_decay, "
        "float momentum, Tensor lr, float undamped, bool nesterov, bool maximize, "
        "bool is_first_step, Tensor? grad_scale, Tensor? found_inf) -> ()",
        sgd);
    steps.define("unscale(Tensor(a!) self, Tensor inv_scale, Tensor(b!) has_overflowed) -> ()",
                 unscale);
    steps.define(
        "update_scale(Tensor(a!) self, Tensor(b!) growth_tracker, Tensor found_inf, float growth, "
        "float backoff, int interval) -> ()",
        update_scale);
    return steps;
  }();
  return kSteps;
}

}  // namespace pumice::ops
