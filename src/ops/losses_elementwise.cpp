// The losses that compare each element with its own target, beyond the squared error.
#include "graph/require.h"
#include "ops/elementwise.h"
#include "ops/losses.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

Value gaps(const Value& self, const Value& target) {
  const DType wide = widened(promoted(Promote::OnlyFloat, {self, target}));
  return cast(self, wide) - cast(target, wide);
}

// Quadratic within `width` of 0, and beyond that a line of slope `gain`.
Value rounded_absolute_error(const Value& self, const Value& target, LossReduction reduction,
                             double width, double gain) {
  const auto loss = [](const Expr& gap, const Expr& w) {
    return where(abs(gap) < w, 0.5 * gap * gap / w, abs(gap) - 0.5 * w);
  };
  const Value gap = gaps(self, target);
  return reduced_loss(map(loss, gap, self.graph().number(width, gap.dtype())) * gain, reduction,
                      promoted(Promote::OnlyFloat, {self, target}));
}

Value rounded_absolute_error_backward(const Value& grad, const Value& self, const Value& target,
                                      LossReduction reduction, double width, double gain) {
  const auto slope = [](const Expr& gap, const Expr& w) {
    return where(gap <= -w, -1, where(gap >= w, 1, gap / w));
  };
  const Value gap = gaps(self, target);
  const Value slopes = map(slope, gap, self.graph().number(width, gap.dtype())) * gain;
  const Value each = cast(loss_gradient(grad, reduction, self.numel()), gap.dtype());
  return cast(slopes * each, self.dtype());
}

Value smooth_l1(const Value& self, const Value& target, LossReduction reduction, double beta) {
  check(beta >= 0, "beta must not be negative, got {}", beta);
  return rounded_absolute_error(self, target, reduction, beta, 1);
}

Value huber(const Value& self, const Value& target, LossReduction reduction, double delta) {
  check(delta > 0, "delta must be positive, got {}", delta);
  return rounded_absolute_error(self, target, reduction, delta, delta);
}

Value with_weight(const Value& x, const OptionalValue& weight) {
  return weight ? x * expand(cast(*weight, x.dtype()), x.sizes()) : x;
}

Value binary_cross_entropy(const Value& self, const Value& target, const OptionalValue& weight,
                           LossReduction reduction) {
  check(self.dtype() == target.dtype(), "the target is {}, but the input is {}", target.dtype(),
        self.dtype());
  const auto is_probability = [](const Expr& p, const Expr& y) {
    return (p >= 0) & (p <= 1) & (y >= 0) & (y <= 1);
  };
  // PyTorch stops the logarithms at -100.
  const auto loss = [](const Expr& p, const Expr& y) {
    return (y - 1) * maximum(log1p(-p), -100) - y * maximum(log(p), -100);
  };
  const DType wide = widened(promoted(Promote::OnlyFloat, {self}));
  const Value losses = require(elementwise(wide, loss, self, target),
                               elementwise(wide, is_probability, self, target),
                               "binary_cross_entropy: inputs and targets must be from 0 to 1");
  return reduced_loss(with_weight(losses, weight), reduction, self.dtype());
}

Value binary_cross_entropy_backward(const Value& grad, const Value& self, const Value& target,
                                    const OptionalValue& weight, LossReduction reduction) {
  const auto slope = [](const Expr& p, const Expr& y) {
    return (p - y) / maximum((1 - p) * p, 1e-12);
  };
  const Value slopes = elementwise(widened(self.dtype()), slope, self, target);
  return cast(with_weight(slopes * loss_gradient(grad, reduction, self.numel()), weight),
              self.dtype());
}

Value binary_cross_entropy_with_logits(const Value& self, const Value& target,
                                       const OptionalValue& weight, const OptionalValue& positive,
                                       LossReduction reduction) {
  const auto loss = [](const Expr& x, const Expr& y, const Expr& gain) {
    const Expr log_sigmoid = minimum(x, 0) - log1p(exp(-abs(x)));
    return (1 - y) * x - ((gain - 1) * y + 1) * log_sigmoid;
  };
  const DType dtype = promoted(Promote::OnlyFloat, {target});
  const Value gain = positive.value_or(number_operand(self.graph(), 1));
  const DType wide = widened(promote(self.dtype(), dtype));
  return reduced_loss(with_weight(elementwise(wide, loss, self, target, gain), weight), reduction,
                      dtype);
}

const Family kElementwiseLosses([](Registry& ops) {
  ops.define("smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.) -> Tensor",
             smooth_l1);
  ops.define(
      "smooth_l1_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction, "
      "float beta) -> Tensor",
      [](const Value& grad, const Value& self, const Value& target, LossReduction reduction,
         double beta) {
        return rounded_absolute_error_backward(grad, self, target, reduction, beta, 1);
      });
  ops.define("huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.) -> Tensor",
             huber);
  ops.define(
      "huber_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction, "
      "float delta) -> Tensor",
      [](const Value& grad, const Value& self, const Value& target, LossReduction reduction,
         double delta) {
        return rounded_absolute_error_backward(grad, self, target, reduction, delta, delta);
      });
  ops.define("l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
             [](const Value& self, const Value& target, LossReduction reduction) {
               return smooth_l1(self, target, reduction, 0);
             });
  ops.define(
      "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1) -> "
      "Tensor",
      binary_cross_entropy);
  ops.define(
      "binary_cross_entropy_backward(Tensor grad_output, Tensor self, Tensor target, "
      "Tensor? weight=None, int reduction=1) -> Tensor",
      binary_cross_entropy_backward);
  ops.define(
      "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
      "Tensor? pos_weight=None, int reduction=1) -> Tensor",
      binary_cross_entropy_with_logits);
});

}  // namespace
}  // namespace pumice::ops
