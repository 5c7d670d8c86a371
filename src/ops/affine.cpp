#include "ops/affine.h"

namespace pumice::ops {

Affine affine(Graph& graph, double scale, std::int64_t zero) {
  return {graph.number(scale, DType::Float32), graph.number(zero, DType::Float32),
          graph.number(1 / scale, DType::Float32)};
}

Affine affine(const Value& scale, const std::optional<Value>& zero) {
  const Value step = cast(scale, DType::Float32);
  return {step, zero ? cast(*zero, DType::Float32) : scale.graph().number(0, DType::Float32),
          map([](const Expr& x) { return 1 / x; }, step)};
}

Affine affine(const Value& scale, const std::optional<Value>& zero, const Shape& sizes) {
  const auto fitted = [&](const Value& x) {
    check(x.numel() == numel(sizes), "needs {} scales and zero points, got sizes {}", numel(sizes),
          x.sizes());
    return reshape(x, sizes);
  };
  return affine(fitted(scale), zero ? std::optional(fitted(*zero)) : std::nullopt);
}

Value to_levels(const Value& x, const Affine& by, const IntegerRange& range) {
  check(is_floating(x.dtype()), "can only quantize floats, got {}", x.dtype());
  const auto nearest = [](const Expr& value, const Expr& inverse, const Expr& zero,
                          const Expr& least, const Expr& most) {
    return minimum(maximum(round(value * inverse) + zero, least), most);
  };
  return map(nearest, cast(x, DType::Float32), by.inverse, by.zero,
             x.graph().number(range.least, DType::Float32),
             x.graph().number(range.most, DType::Float32));
}

Value dequantize(const Value& levels, const Affine& by) {
  return (cast(levels, DType::Float32) - by.zero) * by.scale;
}

}  // namespace pumice::ops
