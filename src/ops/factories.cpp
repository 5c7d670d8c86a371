// Operators that make a tensor from numbers alone.
#include <cmath>

#include "ops/registry.h"

namespace pumice::ops {
namespace {

std::int64_t range_size(const Scalar& start, const Scalar& end, const Scalar& step, DType dtype) {
  const double from = start.to_double();
  const double to = end.to_double();
  const double by = step.to_double();
  check(by != 0 && std::isfinite(from) && std::isfinite(to) && (by > 0 ? to >= from : to <= from),
        "cannot go from {} to {} in steps of {}", from, to, by);
  const double size = std::ceil((to - from) / by);
  check(size < 0x1p62, "{} elements are too many", size);
  const auto is_whole = [](const Scalar& x) { return x.dtype() == DType::Int64; };
  if (dtype != DType::Int64 || !is_whole(start) || !is_whole(end) || !is_whole(step)) {
    return static_cast<std::int64_t>(size);
  }
  // Doubles miscount past 2^53. Unsigned, the distance cannot overflow.
  const auto low = static_cast<std::uint64_t>(std::min(start.to_int(), end.to_int()));
  const auto high = static_cast<std::uint64_t>(std::max(start.to_int(), end.to_int()));
  const auto stride = static_cast<std::uint64_t>(std::abs(step.to_int()));
  return static_cast<std::int64_t>(high == low ? 0 : (high - low - 1) / stride + 1);
}

// start + i * step, as if in float64: each number is split into two floats, and the step's leading
// part has so few bits that its products are exact.
Value float32_range(const Value& i, double start, double step) {
  const auto number = [&](double x) { return i.graph().number(x, DType::Float32); };
  int exponent = 0;
  const double fraction = std::frexp(step, &exponent);
  const double lead = std::ldexp(std::round(fraction * 256), exponent - 8);
  const double head = static_cast<float>(start);
  const Value x = cast(i, DType::Float32);
  return (number(head) + x * lead) + (number(start - head) + x * (step - lead));
}

Value arange(Graph& graph, const Scalar& start, const Scalar& end, const Scalar& step,
             std::optional<DType> wanted, Unused /*layout*/, Unused /*device*/, Unused /*pin*/) {
  const bool has_float = is_floating(promote(start.dtype(), promote(end.dtype(), step.dtype())));
  const DType dtype = wanted.value_or(has_float ? graph.default_float() : DType::Int64);
  check(dtype != DType::Bool, Fault::NotImplemented, "cannot count in bool");
  const Value i = coordinate(graph, {range_size(start, end, step, dtype)}, 0);
  if (has_float && widened(dtype) == DType::Float32) {
    return cast(float32_range(i, start.to_double(), step.to_double()), dtype);
  }
  const DType exact = has_float && dtype == DType::Float64 ? dtype : DType::Int64;
  return cast(graph.number(start, exact) + cast(i, exact) * step, dtype);
}

const Family kFactories([](Registry& ops) {
  ops.define(
      "arange.start_step(Scalar start, Scalar end, Scalar step=1, *, ScalarType? dtype=None, "
      "Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
      arange);
});

}  // namespace
}  // namespace pumice::ops
