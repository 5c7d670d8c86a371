// Factories of evenly spaced numbers, and of identity matrices.
#include "ops/registry.h"

namespace pumice::ops {
namespace {

using OptionalDType = std::optional<DType>;

// Counts from the nearer end, so that both ends are exact.
Value evenly_spaced(Graph& graph, double start, double end, std::int64_t steps, DType dtype) {
  check(steps >= 0, "the number of steps must not be negative, got {}", steps);
  const double step = steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0;
  const auto point = [&](const Expr& i, const Expr& last, const Expr& from, const Expr& to,
                         const Expr& by) {
    return where((2 * i < last) | (i == 0), from + by * cast(i, dtype),
                 to - by * cast(last - i, dtype));
  };
  return map(point, coordinate(graph, {steps}, 0), graph.number(steps - 1, DType::Int64),
             graph.number(start, dtype), graph.number(end, dtype), graph.number(step, dtype));
}

// The CPU truncates float64 values into integers.
DType spacing_dtype(DType dtype) {
  check(dtype != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  return is_floating(dtype) ? widened(dtype) : DType::Float64;
}

Value linspace(Graph& graph, const Scalar& start, const Scalar& end, std::int64_t steps,
               OptionalDType wanted, Unused /*layout*/, Unused /*device*/, Unused /*pin*/) {
  const DType dtype = wanted.value_or(graph.default_float());
  const auto bound = [&](const Scalar& x) {
    x.check_fits(dtype);
    return is_floating(dtype) ? x.to_double() : static_cast<double>(x.to_int());
  };
  return cast(evenly_spaced(graph, bound(start), bound(end), steps, spacing_dtype(dtype)), dtype);
}

Value logspace(Graph& graph, double start, double end, std::int64_t steps, double base,
               OptionalDType wanted, Unused /*layout*/, Unused /*device*/, Unused /*pin*/) {
  const DType dtype = wanted.value_or(graph.default_float());
  const Value powers = evenly_spaced(graph, start, end, steps, spacing_dtype(dtype));
  const auto raised = [](const Expr& a, const Expr& b) { return pow(a, b); };
  return cast(map(raised, graph.number(base, powers.dtype()), powers), dtype);
}

Value eye(Graph& graph, std::int64_t rows, std::int64_t columns, OptionalDType dtype,
          Unused /*layout*/, Unused /*device*/, Unused /*pin*/) {
  check(rows >= 0 && columns >= 0, "sizes must not be negative, got {} and {}", rows, columns);
  const Value is_diagonal = map(std::equal_to(), coordinate(graph, {rows, columns}, 0),
                                coordinate(graph, {rows, columns}, 1));
  return cast(is_diagonal, dtype.value_or(graph.default_float()));
}

const Family kSequences([](Registry& ops) {
  const auto schema = [](std::string_view head) {
    return fmt::format(
        "{}, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
        "bool? pin_memory=None) -> Tensor",
        head);
  };
  ops.define(schema("linspace(Scalar start, Scalar end, int steps"), linspace);
  ops.define(schema("logspace(Scalar start, Scalar end, int steps, float base=10."), logspace);
  ops.define(schema("eye.m(SymInt n, SymInt m"), eye);
  ops.define(schema("eye(SymInt n"),
             [](Graph& graph, std::int64_t n, OptionalDType dtype, Unused, Unused, Unused) {
               return eye(graph, n, n, dtype, {}, {}, {});
             });
});

}  // namespace
}  // namespace pumice::ops
