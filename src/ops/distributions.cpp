// Operators that fill a tensor from a distribution. Each takes one key, so a seed gives the same
// numbers in eager mode and in a program.
#include <bit>
#include <cmath>
#include <numbers>

#include "graph/random.h"
#include "graph/require.h"
#include "ops/call.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using Int = std::int64_t;

// The widened dtype in which a floating tensor's numbers are drawn.
DType real_dtype(const Value& self) {
  check_floating(self);
  return widened(self.dtype());
}

Value number_for(const Value& self, double value) {
  return self.graph().number(value, real_dtype(self));
}

Value unit_uniform(const Value& self, DType dtype) {
  return uniform(next_key(self.graph()), self.sizes(), dtype);
}

// For the distributions that need a logarithm.
RandomKey float32_key(const Value& self) {
  check(real_dtype(self) == DType::Float32, Fault::Unsupported,
        "Vulkan cannot compute this in float64");
  return next_key(self.graph());
}

Value like(const Value& self, const Value& numbers) {
  return arranged(cast(numbers, self.dtype()), self.layout.order());
}

Value uniform_between(const Value& self, double from, double to, Unused /*generator*/) {
  const Value unit = unit_uniform(self, real_dtype(self));
  const double most = greatest_finite(self.dtype());
  check(-most <= from && from <= to && to <= most && to - from <= most,
        "cannot draw {} from {} to {}", self.dtype(), from, to);
  // Rounding may reach the upper bound, which is left out.
  const auto spread = [dtype = self.dtype()](const Expr& u, const Expr& low, const Expr& high) {
    const Expr x = cast(low + u * (high - low), dtype);
    return where(widen(x) < widen(cast(high, dtype)), x, cast(low, dtype));
  };
  return like(self, map(spread, unit, number_for(self, from), number_for(self, to)));
}

Value scaled_normal(const Value& self, double mean, double deviation) {
  check(deviation >= 0, "std must not be negative, got {}", deviation);
  return normal(float32_key(self), self.sizes()) * deviation + number_for(self, mean);
}

Value normal_like(const Value& self, double mean, double deviation, Unused /*generator*/) {
  return like(self, scaled_normal(self, mean, deviation));
}

// Either may be a number.
Value normal_of(const Value& mean, const Value& deviation, Unused /*generator*/) {
  const Value self =
      expand(mean.is_number ? deviation : mean, broadcast_shapes(mean.sizes(), deviation.sizes()));
  const Value scale = cast(deviation, real_dtype(self));
  const Value noise = normal(float32_key(self), self.sizes());
  const Value is_valid = map([](const Expr& x) { return x >= 0; }, scale);
  const Value result = noise * require(scale, is_valid, "normal: std must not be negative") +
                       cast(mean, real_dtype(self));
  return contiguous(cast(result, self.dtype()));
}

Value log_normal(const Value& self, double mean, double deviation, Unused /*generator*/) {
  check(deviation > 0, "std must be positive, got {}", deviation);
  return like(self,
              map([](const Expr& x) { return exp(x); }, scaled_normal(self, mean, deviation)));
}

Value exponential_like(const Value& self, double rate, Unused /*generator*/) {
  check(rate > 0, "lambda must be positive, got {}", rate);
  return like(self, exponential(float32_key(self), self.sizes()) * (1 / rate));
}

Value cauchy(const Value& self, double median, double sigma, Unused /*generator*/) {
  check(sigma > 0, "sigma must be positive, got {}", sigma);
  check_floating(self, Fault::Runtime);
  const auto tangent = [](const Expr& u) { return tan((u - 0.5) * std::numbers::pi); };
  const Value standard = map(tangent, uniform(float32_key(self), self.sizes()));
  return like(self, standard * sigma + number_for(self, median));
}

Value geometric(const Value& self, double p, Unused /*generator*/) {
  check(0 < p && p < 1, "p must be between 0 and 1, got {}", p);
  const Value wait = exponential(next_key(self.graph()), self.sizes()) * (-1 / std::log1p(-p));
  return like(self, map([](const Expr& x) { return ceil(x); }, wait));
}

Value bernoulli_number(const Value& self, double p, Unused /*generator*/) {
  check(0 <= p && p <= 1, "p must be from 0 to 1, got {}", p);
  return like(self, map(std::less(), unit_uniform(self, DType::Float32),
                        self.graph().number(p, DType::Float32)));
}

Value bernoulli(const Value& self, const Value& p, Unused /*generator*/) {
  const Value chance = expand(cast(p, real_dtype(p)), self.sizes());
  const Value is_valid = map([](const Expr& x) { return (x >= 0) & (x <= 1); }, chance);
  const Value hits = map(std::less(), unit_uniform(self, chance.dtype()), chance);
  return like(self, require(hits, is_valid, "bernoulli: probabilities must be from 0 to 1"));
}

// The significant bits of a floating dtype.
int digits_of(DType dtype) {
  if (dtype == DType::Float64) return 53;
  return dtype == DType::Float32 ? 24 : dtype == DType::Float16 ? 11 : 8;
}

// The greatest integer up to which a dtype holds them all.
Int greatest_whole(DType dtype) {
  return is_floating(dtype) ? Int{1} << digits_of(dtype) : Scalar::highest(dtype).to_int();
}

// The greatest integer up to `x` that a floating dtype holds.
Int rounded_down(Int x, DType dtype) {
  const auto size = static_cast<std::uint64_t>(x < 0 ? ~x : x);
  const int dropped = std::max(std::bit_width(size) - digits_of(dtype), 0);
  return x >> dropped << dropped;
}

Value random_between(const Value& self, Int from, std::optional<Int> to, Unused /*generator*/) {
  const DType dtype = self.dtype();
  const bool takes_all = !to && from == INT64_MIN && widened(dtype) != DType::Int32;
  check(!to || from < *to, "from must be less than to, got {} and {}", from, to.value_or(0));
  Int last = to ? *to - 1 : takes_all ? INT64_MAX : greatest_whole(dtype);
  const double most =
      is_floating(dtype) ? greatest_finite(dtype) : Scalar::highest(dtype).to_double();
  const double least = is_floating(dtype) ? -most : Scalar::lowest(dtype).to_double();
  check(least <= static_cast<double>(from) && static_cast<double>(last) <= most,
        "{} cannot hold numbers from {} to {}", dtype, from, last);
  if (is_floating(dtype) && from != INT64_MIN) {
    from = -rounded_down(-from, dtype);
    last = rounded_down(last, dtype);
  }
  check(from <= last, "{} has no number from {} to {}", dtype, from, last);

  Graph& graph = self.graph();
  const Value range = graph.number(static_cast<std::uint64_t>(last) - from + 1, DType::Int64);
  return like(
      self, random_below(next_key(graph), self.sizes(), range) + graph.number(from, DType::Int64));
}

void define_random_fills(Registry& ops) {
  const auto define = [&](std::string_view head, auto lowering) -> Operator& {
    return ops.define(fmt::format("{}, *, Generator? generator=None) -> Tensor", head), lowering);
  };
  define("uniform(Tensor self, float from=0., float to=1.", uniform_between);
  define("normal_functional(Tensor self, float mean=0., float std=1.", normal_like);
  define("normal.Tensor_float(Tensor mean, float std=1.", normal_of);
  define("normal.float_Tensor(float mean, Tensor std", normal_of);
  define("normal.Tensor_Tensor(Tensor mean, Tensor std", normal_of);
  define("log_normal(Tensor self, float mean=1., float std=2.", log_normal);
  define("exponential(Tensor self, float lambd=1.", exponential_like);
  define("cauchy(Tensor self, float median=0., float sigma=1.", cauchy);
  define("geometric(Tensor self, float p", geometric);
  define("bernoulli.p(Tensor self, float p", bernoulli_number);
  ops.define(
         "bernoulli_.float(Tensor(a!) self, float p=0.5, *, Generator? generator=None) -> "
         "Tensor(a!)",
         bernoulli_number)
      .is_eager = false;
  define("bernoulli.Tensor(Tensor self, Tensor p", bernoulli);
  define("bernoulli(Tensor self", [](const Value& self, Unused) {
    return contiguous(bernoulli(self, self, {}));
  }).casts_output = true;
  define("random.from(Tensor self, int from, int? to", random_between);
  define("random.to(Tensor self, int to",
         [](const Value& self, Int to, Unused) { return random_between(self, 0, to, {}); });
  define("random(Tensor self",
         [](const Value& self, Unused) { return random_between(self, 0, {}, {}); });
}

// Defines a factory as what PyTorch makes of it in eager mode: an empty tensor, and then a fill.
// `head` is its name and its first parameters, whose types are `Bounds`.
template <class... Bounds, class Fill>
void define_factory(Registry& ops, std::string_view head, bool is_integer, const Fill& fill) {
  const std::string schema = fmt::format(
      "{}SymInt[] size, *, ScalarType? dtype={}, Layout? layout=None, "
      "Device? device=None, bool? pin_memory=None) -> Tensor",
      head, is_integer ? "long" : "None");
  ops.define(schema,
             [=](Graph& graph, Bounds... bounds, const Shape& sizes, std::optional<DType> dtype,
                 Unused, Unused, Unused) {
               const DType usual = is_integer ? DType::Int64 : graph.default_float();
               return fill(full(graph, sizes, 0, dtype.value_or(usual)), bounds...);
             })
      .is_eager = false;
}

template <class... Bounds, class Fill>
void define_like(Registry& ops, std::string_view head, const Fill& fill) {
  const std::string schema = fmt::format(
      "{}, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor",
      head);
  ops.define(schema,
             [=](const Value& self, Bounds... bounds, std::optional<Int> dtype, Unused, Unused,
                 Unused, std::optional<Int> format) {
               const std::optional<Int> none;
               return fill(call("empty_like", self, dtype, none, none, none, format), bounds...);
             })
      .is_eager = false;
}

const Family kDistributions([](Registry& ops) {
  define_random_fills(ops);
  const auto rand = [](const Value& x) { return uniform_between(x, 0, 1, {}); };
  const auto randn = [](const Value& x) { return normal_like(x, 0, 1, {}); };
  const auto below = [](const Value& x, Int high) { return random_between(x, 0, high, {}); };
  const auto between = [](const Value& x, Int low, Int high) {
    return random_between(x, low, high, {});
  };
  define_factory(ops, "rand(", false, rand);
  define_factory(ops, "randn(", false, randn);
  define_factory<Int>(ops, "randint(SymInt high, ", true, below);
  define_factory<Int, Int>(ops, "randint.low(SymInt low, SymInt high, ", true, between);
  define_like(ops, "rand_like(Tensor self", rand);
  define_like(ops, "randn_like(Tensor self", randn);
  define_like<Int>(ops, "randint_like(Tensor self, SymInt high", below);
  define_like<Int, Int>(ops, "randint_like.low_dtype(Tensor self, SymInt low, SymInt high",
                        between);
  ops.define(
         "normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, "
         "ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
         "bool? pin_memory=None) -> Tensor",
         [](Graph& graph, double mean, double deviation, const Shape& sizes, Unused,
            std::optional<DType> dtype, Unused, Unused, Unused) {
           const Value blank = full(graph, sizes, 0, dtype.value_or(graph.default_float()));
           return normal_like(blank, mean, deviation, {});
         })
      .is_eager = false;
});

}  // namespace
}  // namespace pumice::ops
