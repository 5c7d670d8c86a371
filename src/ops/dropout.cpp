// Dropout and its relatives.
#include <cmath>

#include "graph/random.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

void check_probability(double p) {
  check(0 <= p && p <= 1, "the probability must be from 0 to 1, got {}", p);
}

Value draw_kept(const Value& input, const Shape& sizes, double p) {
  check_probability(p);
  check_floating(input, Fault::Runtime);
  Graph& graph = input.graph();
  return map(std::less(), uniform(next_key(graph), sizes), graph.number(1 - p, DType::Float32));
}

// Widened.
Value masked(const Value& x, const Value& kept, const Value& scale) {
  const DType dtype = widened(x.dtype());
  return widen(x) * cast(kept, dtype) * cast(scale, dtype);
}

Value rescaled(const Value& input, const Value& kept, double p) {
  const Value scale = input.graph().number(p < 1 ? 1 / (1 - p) : 0, widened(input.dtype()));
  return cast(masked(input, kept, scale), input.dtype());
}

Values native_dropout(const Value& input, double p, std::optional<bool> train) {
  const Dims order = input.layout.order();
  if (!train.value_or(true)) {
    return {copy(input), copy(full(input.graph(), input.sizes(), true, DType::Bool), order)};
  }
  const Value kept = arranged(draw_kept(input, input.sizes(), p), order);
  return {rescaled(input, kept, p), kept};
}

Value native_dropout_backward(const Value& gradient, const Value& kept, const Value& scale) {
  check(is_floating(gradient.dtype()), Fault::Unsupported, "it has no kernel for {}",
        gradient.dtype());
  return cast(masked(gradient, kept, scale), gradient.dtype());
}

// Dropped elements take SELU's least value, and an affine map restores the mean and the variance.
Value alpha_dropped(const Value& input, const Value& kept, double p) {
  constexpr double kAlpha = 1.7580993408473766;
  const double gain = 1 / std::sqrt((kAlpha * kAlpha * p + 1) * (1 - p));
  const DType dtype = widened(input.dtype());
  const auto number = [&](double x) { return input.graph().number(x, dtype); };
  const Value shift = cast(kept, dtype) * (kAlpha * gain) + number(kAlpha * gain * (p - 1));
  return cast(masked(input, kept, number(gain)) + shift, input.dtype());
}

template <bool kByFeature, bool kIsAlpha>
Value dropout(const Value& input, double p, bool train) {
  check_probability(p);
  if (!train || p == 0 || input.numel() == 0) return input;
  if (p == 1) return cast(widen(input) * 0, input.dtype());
  Shape sizes = input.sizes();
  if (kByFeature) {
    check(input.rank() >= 2, "the input must have at least 2 dims, got sizes {}", sizes);
    std::fill(sizes.begin() + 2, sizes.end(), 1);
  }
  const Value kept = draw_kept(input, sizes, p);
  return kIsAlpha ? alpha_dropped(input, kept, p) : rescaled(input, kept, p);
}

const Family kDropout([](Registry& ops) {
  ops.define("native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
             native_dropout);
  ops.define("native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor",
             native_dropout_backward);
  const auto define = [&](const std::string& name, auto lowering) {
    ops.define(name + "(Tensor input, float p, bool train) -> Tensor", lowering).returns_view =
        true;
  };
  define("dropout", dropout<false, false>);
  define("feature_dropout", dropout<true, false>);
  define("alpha_dropout", dropout<false, true>);
  define("feature_alpha_dropout", dropout<true, true>);
});

}  // namespace
}  // namespace pumice::ops
