// Operators that make a tensor from numbers alone.
#include <cmath>

#include "ops/memory_format.h"

namespace pumice::ops {
namespace {

using OptionalDType = std::optional<DType>;
using Format = std::optional<MemoryFormat>;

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

Value filled(Graph& graph, const Shape& sizes, const Scalar& value, DType dtype) {
  value.check_fits(dtype);
  return copy(full(graph, sizes, value, dtype), all_dims(std::ssize(sizes)));
}

Value filled_like(const Value& self, const Scalar& value, OptionalDType dtype, Format format) {
  const Value result = filled(self.graph(), self.sizes(), value, dtype.value_or(self.dtype()));
  const bool preserves = format.value_or(MemoryFormat::Preserve) == MemoryFormat::Preserve;
  return arranged(result, preserves ? self.layout.order() : order_of(*format, self.rank()));
}

// A factory's schema: its name and first parameters, then the options that they all take.
std::string with_options(std::string_view head, bool takes_format = false) {
  return fmt::format(
      "{}, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None{}) -> Tensor",
      head, takes_format ? ", MemoryFormat? memory_format=None" : "");
}

// Such as zeros_like and new_zeros. An `empty` tensor holds zeros.
void define_constant(Registry& ops, std::string_view name, int value) {
  ops.define(with_options(fmt::format("{}_like(Tensor self", name), true),
             [value](const Value& self, OptionalDType dtype, Unused, Unused, Unused,
                     Format format) { return filled_like(self, value, dtype, format); })
      .is_eager = false;
  ops.define(with_options(fmt::format("new_{}(Tensor self, SymInt[] size", name)),
             [value](const Value& self, const Shape& sizes, OptionalDType dtype, Unused, Unused,
                     Unused) {
               return filled(self.graph(), sizes, value, dtype.value_or(self.dtype()));
             })
      .is_eager = false;
  if (name == "empty") return;
  ops.define(
         with_options(fmt::format("{}(SymInt[] size", name)),
         [value](Graph& graph, const Shape& sizes, OptionalDType dtype, Unused, Unused, Unused) {
           return filled(graph, sizes, value, dtype.value_or(graph.default_float()));
         })
      .is_eager = false;
}

void define_fills(Registry& ops) {
  define_constant(ops, "empty", 0);
  define_constant(ops, "zeros", 0);
  define_constant(ops, "ones", 1);
  ops.define(with_options("empty.memory_format(SymInt[] size", true),
             [](Graph& graph, const Shape& sizes, OptionalDType dtype, Unused, Unused, Unused,
                Format format) {
               return filled_like(filled(graph, sizes, 0, dtype.value_or(graph.default_float())), 0,
                                  {}, format);
             })
      .is_eager = false;
  ops.define(with_options("full(SymInt[] size, Scalar fill_value"),
             [](Graph& graph, const Shape& sizes, const Scalar& value, OptionalDType dtype, Unused,
                Unused, Unused) {
               const DType own = is_floating(value.dtype()) ? graph.default_float() : value.dtype();
               return filled(graph, sizes, value, dtype.value_or(own));
             })
      .is_eager = false;
  ops.define(with_options("full_like(Tensor self, Scalar fill_value", true),
             [](const Value& self, const Scalar& value, OptionalDType dtype, Unused, Unused, Unused,
                Format format) { return filled_like(self, value, dtype, format); })
      .is_eager = false;
  ops.define(with_options("new_full(Tensor self, SymInt[] size, Scalar fill_value"),
             [](const Value& self, const Shape& sizes, const Scalar& value, OptionalDType dtype,
                Unused, Unused, Unused) {
               return filled(self.graph(), sizes, value, dtype.value_or(self.dtype()));
             })
      .is_eager = false;
  ops.define(with_options("scalar_tensor(Scalar s"),
             [](Graph& graph, const Scalar& value, OptionalDType dtype, Unused, Unused, Unused) {
               return filled(graph, {}, value, dtype.value_or(graph.default_float()));
             })
      .is_eager = false;
}

const Family kFactories([](Registry& ops) {
  define_fills(ops);
  ops.define(with_options("arange.start_step(Scalar start, Scalar end, Scalar step=1"), arange);
  ops.define(with_options("arange.start(Scalar start, Scalar end"),
             [](Graph& graph, const Scalar& start, const Scalar& end, OptionalDType dtype, Unused,
                Unused, Unused) { return arange(graph, start, end, 1, dtype, {}, {}, {}); });
  ops.define(with_options("arange(Scalar end"),
             [](Graph& graph, const Scalar& end, OptionalDType dtype, Unused, Unused, Unused) {
               return arange(graph, 0, end, 1, dtype, {}, {}, {});
             });
});

}  // namespace
}  // namespace pumice::ops
