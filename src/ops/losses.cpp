// Mean squared error, negative log likelihood and cross entropy.
#include "ops/losses.h"

#include "ops/call.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

Value total(const Value& x) { return reduce(Reduction::Sum, x, all_dims(x.rank()), false); }

Value mse(const Value& self, const Value& target, LossReduction reduction) {
  const DType dtype = promoted(Promote::OnlyFloat, {self, target});
  const auto square = [](const Expr& x, const Expr& y) { return (x - y) * (x - y); };
  return reduced_loss(elementwise(widened(dtype), square, self, target), reduction, dtype);
}

Value mse_backward(const Value& grad, const Value& self, const Value& target,
                   LossReduction reduction) {
  const DType dtype = promoted(Promote::OnlyFloat, {self, target});
  const auto slope = [](const Expr& x, const Expr& y, const Expr& g) { return 2 * (x - y) * g; };
  const Value each = loss_gradient(grad, reduction, self.numel());
  return contiguous(cast(elementwise(widened(dtype), slope, self, target, each), dtype));
}

// The scores are [classes] or [batch, classes, ...].
std::int64_t class_dim(const Value& scores) { return scores.rank() == 1 ? 0 : 1; }

// A weight for each class, widened, as a view that broadcasts to the scores.
Value class_weights(const Value& scores, const Value& weight) {
  const std::int64_t classes = scores.size(class_dim(scores));
  check(weight.sizes() == Shape{classes}, "{} classes need a weight of as many, got sizes {}",
        classes, weight.sizes());
  check(weight.dtype() == scores.dtype(), "the input is {}, and the weight is {}", scores.dtype(),
        weight.dtype());
  Shape sizes(scores.rank(), 1);
  sizes[class_dim(scores)] = classes;
  return widen(reshape(weight, sizes));
}

Expr at_class(const Expr& column, const Expr& label, const Expr& value) {
  return where(column == label, value, 0);
}

// A class for each sample. Its values have the scores' dims, with a size of 1 for the classes.
class Labels {
 public:
  Labels(const Value& scores, const Value& target, const OptionalValue& weight,
         std::int64_t ignore_index)
      : scores_(scores), dim_(class_dim(scores)) {
    check_floating(scores);
    check(scores.rank() > 0, Fault::Value, "the input needs a dim for the classes");
    check(target.dtype() == DType::Int64 || target.dtype() == DType::UInt8,
          "the target must be int64 or uint8, got {}", target.dtype());
    const Shape samples = pick(scores.sizes(), other_dims({dim_}, scores.rank()));
    check(target.sizes() == samples || (samples.empty() && target.sizes() == Shape{1}),
          "an input of sizes {} needs a target of sizes {}, got {}", scores.sizes(), samples,
          target.sizes());
    classes_ = unsqueeze(cast(reshape(target, samples), DType::Int64), dim_);
    ignored_ = scores.graph().number(ignore_index, DType::Int64);
    weights_ = weight ? at_label(class_weights(scores, *weight))
                      : scores.graph().number(1, widened(scores.dtype()));
  }

  // The element of each sample's class. A class that is out of range raises IndexError.
  Value at_label(const Value& per_class) const {
    Layout start = expand(per_class, scores_.sizes()).layout;
    const Gather steps{{{start.sizes[dim_], start.strides[dim_]}}, false};
    start.sizes[dim_] = 1;
    const auto index = [](const Expr& label, const Expr& skip) {
      return where(label == skip, 0, label);
    };
    return gather(per_class.with(start), {map(index, classes_, ignored_)}, steps);
  }

  // Zero for the samples to ignore, whatever their values.
  Value unless_ignored(const Value& x) const {
    const auto kept = [](const Expr& label, const Expr& skip, const Expr& value) {
      return where(label == skip, 0, value);
    };
    return map(kept, classes_, ignored_, x);
  }

  Value weighted(const Value& x) const { return unless_ignored(x * weights_); }
  Value total_weight() const { return total(unless_ignored(weights_)); }

  // Puts each sample's value at its class, among zeros.
  Value spread(const Value& x) const {
    return map(at_class, coordinate(x.graph(), scores_.sizes(), dim_), classes_, x);
  }

  // A mean is over the weights of the samples that count.
  Value reduced(const Value& losses, LossReduction reduction) const {
    if (reduction == LossReduction::None) {
      return contiguous(cast(squeezed(losses, {dim_}, false), scores_.dtype()));
    }
    const Value sum = total(losses);
    return cast(reduction == LossReduction::Mean ? sum / total_weight() : sum, scores_.dtype());
  }

 private:
  Value scores_;
  std::int64_t dim_;
  Value classes_;
  Value ignored_;
  Value weights_;
};

Values nll_forward(const Value& self, const Value& target, const OptionalValue& weight,
                   LossReduction reduction, std::int64_t ignore_index) {
  const Labels labels(self, target, weight, ignore_index);
  const Value losses = labels.weighted(widen(labels.at_label(self)) * -1);
  const bool has_total = reduction != LossReduction::None || self.rank() == 1;
  return {labels.reduced(losses, reduction), has_total ? cast(labels.total_weight(), self.dtype())
                                                       : self.graph().number(0, self.dtype())};
}

Value nll(const Value& self, const Value& target, const OptionalValue& weight,
          LossReduction reduction, std::int64_t ignore_index) {
  return nll_forward(self, target, weight, reduction, ignore_index)[0];
}

Value nll_backward(const Value& grad, const Value& self, const Value& target,
                   const OptionalValue& weight, LossReduction reduction, std::int64_t ignore_index,
                   const Value& total_weight) {
  const Labels labels(self, target, weight, ignore_index);
  const bool is_each = reduction == LossReduction::None && self.rank() > 1;
  check(is_each ? grad.sizes() == target.sizes() : grad.numel() == 1,
        "a gradient of sizes {} does not fit a target of sizes {}", grad.sizes(), target.sizes());
  Value each = cast(is_each ? unsqueeze(grad, 1) : reshape(grad, {}), widened(self.dtype())) * -1;
  if (reduction == LossReduction::Mean) {
    // A 16-bit total has been rounded, and may have overflowed.
    const bool is_rounded = total_weight.dtype() != each.dtype();
    each = each / (is_rounded ? labels.total_weight() : reshape(total_weight, {}));
  }
  return contiguous(cast(labels.spread(labels.weighted(each)), self.dtype()));
}

Value cross_entropy(const Value& self, const Value& target, const OptionalValue& weight,
                    LossReduction reduction, std::int64_t ignore_index, double smoothing) {
  check_floating(self);
  check(smoothing <= 1, "label_smoothing must be between 0 and 1, got {}", smoothing);
  const std::int64_t dim = class_dim(self);
  const Value surprises = call("_log_softmax", widen(self), dim, false) * -1;
  const Value weighted = weight ? surprises * class_weights(self, *weight) : surprises;
  const auto smoothed = [&](const Value& exact, const Value& uniform) {
    const double share = smoothing / static_cast<double>(self.size(dim));
    return smoothing > 0 ? exact * (1 - smoothing) + uniform * share : exact;
  };
  const auto over_classes = [&](const Value& x) { return reduce(Reduction::Sum, x, {dim}, true); };
  if (target.sizes() == self.sizes()) {
    check(is_floating(target.dtype()), "probabilities must be floating, got {}", target.dtype());
    const Value exact = over_classes(weighted * cast(target, weighted.dtype()));
    return reduced_loss(squeezed(smoothed(exact, over_classes(weighted)), {dim}, false), reduction,
                        self.dtype());
  }
  const Labels labels(self, target, weight, ignore_index);
  return labels.reduced(smoothed(labels.weighted(labels.at_label(surprises)),
                                 labels.unless_ignored(over_classes(weighted))),
                        reduction);
}

const Family kLosses([](Registry& ops) {
  ops.define("mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", mse);
  ops.define(
      "mse_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction) -> Tensor",
      mse_backward);
  constexpr std::string_view kGiven =
      "Tensor self, Tensor target, Tensor? weight, int reduction, SymInt ignore_index";
  for (const std::string_view name : {"nll_loss", "nll_loss2d"}) {
    ops.define(fmt::format("{}_forward({}) -> (Tensor output, Tensor total_weight)", name, kGiven),
               nll_forward);
    ops.define(fmt::format("{}_backward(Tensor grad_output, {}, Tensor total_weight) -> Tensor",
                           name, kGiven),
               nll_backward);
  }
  constexpr std::string_view kDefaults =
      "Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt ignore_index=-100";
  for (const std::string_view name : {"nll_loss", "nll_loss2d", "nll_loss_nd"}) {
    ops.define(fmt::format("{}({}) -> Tensor", name, kDefaults), nll);
  }
  ops.define(fmt::format("cross_entropy_loss({}, float label_smoothing=0.) -> Tensor", kDefaults),
             cross_entropy);
});

}  // namespace

Value reduced_loss(const Value& losses, LossReduction reduction, DType dtype) {
  check(reduction <= LossReduction::Sum, "{} is not a reduction", static_cast<int>(reduction));
  if (reduction == LossReduction::None) return cast(losses, dtype);
  const Value sum = total(widen(losses));
  return cast(reduction == LossReduction::Mean ? sum / losses.numel() : sum, dtype);
}

std::optional<Value> sums_of_nll_gradient(const Value& grad, std::int64_t dim) {
  const Node& node = *grad.node;
  const auto* spread = node.as<Map>();
  if (spread == nullptr || grad.layout != node.layout || grad.numel() == 0 ||
      grad.dtype() != DType::Float32)
    return std::nullopt;
  const Expr wanted = at_class(Expr::argument(0, DType::Int64), Expr::argument(1, DType::Int64),
                               Expr::argument(2, grad.dtype()));
  const Values& inputs = node.inputs;
  if (spread->expr.hash() != wanted.hash() || !inputs[0].node->as<Iota>() ||
      inputs[0].layout.offset != 0 || inputs[0].strides()[dim] != 1 ||
      inputs[0].node->layout.numel() != grad.size(dim) || inputs[1].strides()[dim] != 0 ||
      inputs[2].strides()[dim] != 0) {
    return std::nullopt;
  }
  const auto if_in_range = [](const Expr& label, const Expr& classes, const Expr& value) {
    return where((label >= 0) & (label < classes), value, 0);
  };
  return map(if_in_range, narrow(inputs[1], dim, 0, 1),
             grad.graph().number(grad.size(dim), DType::Int64), narrow(inputs[2], dim, 0, 1));
}

Value loss_gradient(const Value& grad, LossReduction reduction, std::int64_t count) {
  return reduction == LossReduction::Mean ? widen(grad) / count : widen(grad);
}

}  // namespace pumice::ops
