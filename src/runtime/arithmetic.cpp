#include "runtime/arithmetic.h"

#include <array>
#include <cmath>
#include <functional>
#include <map>

#include "graph/builder.h"

namespace pumice::runtime {
namespace {

using Arguments = std::span<const ops::Argument>;
using graph::Value;
using Int = std::int64_t;

template <class T = Scalar>
T at(Arguments arguments, std::size_t i) {
  check(i < arguments.size(), Fault::Type, "argument {} is missing", i);
  return ops::unpack<T>(arguments[i]);
}

bool has_float(Arguments x) { return is_floating(promote(at(x, 0).dtype(), at(x, 1).dtype())); }

// Python's integers have no limit. Sizes that pass ours come from a bad file.
Int checked(double estimate, auto exact) {
  check(std::abs(estimate) < 0x1p63, "{} overflows int64", estimate);
  return exact();
}

template <class Op>
Scalar arithmetic(Arguments x) {
  const double real = Op()(at<double>(x, 0), at<double>(x, 1));
  if (has_float(x)) return real;
  return checked(real, [&] { return Op()(at<Int>(x, 0), at<Int>(x, 1)); });
}

template <class Op>
Scalar compare(Arguments x) {
  return has_float(x) ? Op()(at<double>(x, 0), at<double>(x, 1))
                      : Op()(at<Int>(x, 0), at<Int>(x, 1));
}

template <class Op>
Scalar bitwise(Arguments x) {
  const Int bits = Op()(at<Int>(x, 0), at<Int>(x, 1));
  const bool is_bool = promote(at(x, 0).dtype(), at(x, 1).dtype()) == DType::Bool;
  return is_bool ? Scalar(bits != 0) : Scalar(bits);
}

Scalar divide(Arguments x) {
  check(at<double>(x, 1) != 0, "division by zero");
  return at<double>(x, 0) / at<double>(x, 1);
}

Scalar floor_divide(Arguments x) {
  const double real = std::floor(divide(x).to_double());
  if (has_float(x)) return real;
  return checked(real, [a = at<Int>(x, 0), b = at<Int>(x, 1)] {
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  });
}

Scalar modulo(Arguments x) {
  if (has_float(x)) return at<double>(x, 0) - floor_divide(x).to_double() * at<double>(x, 1);
  return at<Int>(x, 0) - floor_divide(x).to_int() * at<Int>(x, 1);
}

Scalar power(Arguments x) {
  const double real = std::pow(at<double>(x, 0), at<double>(x, 1));
  if (has_float(x) || at<Int>(x, 1) < 0) return real;
  check(std::abs(real) < 0x1p53, "{} is too large for a size", real);
  return std::llround(real);
}

Scalar negate(Arguments x) {
  const std::array<ops::Argument, 2> operands{{{Scalar(-1)}, {at(x, 0)}}};
  return arithmetic<std::multiplies<>>(operands);
}

template <double (*Round)(double)>
Scalar to_integer(Arguments x) {
  if (at(x, 0).dtype() != DType::Float64) return at<Int>(x, 0);
  const double real = Round(at<double>(x, 0));
  return checked(real, [&] { return static_cast<Int>(real); });
}

Scalar sum(Arguments x) {
  Scalar total = 0;
  for (const Scalar& term : at<std::vector<Scalar>>(x, 0)) {
    total = arithmetic<std::plus<>>(std::array<ops::Argument, 2>{{{total}, {term}}});
  }
  return total;
}

Scalar item(Arguments x) {
  const auto self = at<Value>(x, 0);
  check(self.numel() == 1, "a tensor with {} elements is not a number", self.numel());
  return self.graph().read_back(reshape(self, {}));
}

Scalar assert_true(Arguments x) {
  check(at<bool>(x, 0), "{}", at<std::string>(x, 1));
  return true;
}

Scalar stride(Arguments x) {
  const auto self = at<Value>(x, 0);
  return self.rank() == 0 ? 1 : self.strides()[wrap_dim(at<Int>(x, 1), self.rank())];
}

// Hints for PyTorch's tracer. The ops that use a size check it themselves.
Scalar hint(Arguments /*x*/) { return true; }

}  // namespace

HostFunction find_host_function(std::string_view op) {
  static const std::map<std::string_view, HostFunction> kFunctions{
      {"operator.add", arithmetic<std::plus<>>},
      {"operator.sub", arithmetic<std::minus<>>},
      {"operator.mul", arithmetic<std::multiplies<>>},
      {"operator.truediv", divide},
      {"operator.floordiv", floor_divide},
      {"operator.mod", modulo},
      {"operator.pow", power},
      {"operator.neg", negate},
      {"operator.pos", [](Arguments x) { return at(x, 0); }},
      {"operator.abs", [](Arguments x) { return at<double>(x, 0) < 0 ? negate(x) : at(x, 0); }},
      {"operator.eq", compare<std::equal_to<>>},
      {"operator.ne", compare<std::not_equal_to<>>},
      {"operator.lt", compare<std::less<>>},
      {"operator.le", compare<std::less_equal<>>},
      {"operator.gt", compare<std::greater<>>},
      {"operator.ge", compare<std::greater_equal<>>},
      {"operator.and_", bitwise<std::bit_and<>>},
      {"operator.or_", bitwise<std::bit_or<>>},
      {"math.floor", to_integer<std::floor>},
      {"math.ceil", to_integer<std::ceil>},
      {"math.trunc", to_integer<std::trunc>},
      {"sym_int", to_integer<std::trunc>},
      {"sym_float", [](Arguments x) { return Scalar(at<double>(x, 0)); }},
      {"sym_sqrt", [](Arguments x) { return Scalar(std::sqrt(at<double>(x, 0))); }},
      {"sym_not", [](Arguments x) { return Scalar(!at<bool>(x, 0)); }},
      {"sym_ite", [](Arguments x) { return at(x, at<bool>(x, 0) ? 1 : 2); }},
      {"sym_max", [](Arguments x) { return at(x, compare<std::less<>>(x).to_int()); }},
      {"sym_min", [](Arguments x) { return at(x, compare<std::greater<>>(x).to_int()); }},
      {"sym_sum", sum},
      {"sym_size.int", [](Arguments x) { return Scalar(at<Value>(x, 0).size(at<Int>(x, 1))); }},
      {"sym_numel", [](Arguments x) { return Scalar(at<Value>(x, 0).numel()); }},
      {"sym_stride.int", stride},
      {"item", item},
      {"_local_scalar_dense", item},
      {"_assert_scalar", assert_true},
      {"_assert_tensor_metadata", hint},
      {"sym_constrain_range", hint},
      {"sym_constrain_range_for_size", hint},
  };
  const auto found = kFunctions.find(op);
  return found != kFunctions.end() ? found->second : nullptr;
}

}  // namespace pumice::runtime
