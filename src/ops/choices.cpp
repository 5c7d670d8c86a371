#include "ops/choices.h"

#include <cmath>

#include "graph/require.h"
#include "graph/scan.h"
#include "graph/sort.h"

namespace pumice::ops {
namespace {

constexpr std::int64_t kMostCategories = 1 << 24;

// Widened, with NaN for a bad weight, which is then the greatest of its row.
Value screened(const Value& weights) {
  return map([](const Expr& x) { return where((x >= 0) & ~isinf(x), x, NAN); }, widen(weights));
}

Value if_usable(const Value& result, const Value& greatest) {
  return require(result, map([](const Expr& x) { return x > 0; }, greatest),
                 "multinomial: probabilities must be finite, not negative, and not all zero");
}

// Running totals are integers, since rounding could otherwise leave room for a weight of zero.
Value sample_again_and_again(const RandomKey& key, const Value& weights, std::int64_t count) {
  const std::int64_t last = weights.rank() - 1;
  const Value greatest = reduce(Reduction::Max, screened(weights), {last}, true);
  const auto in_steps = [](const Expr& x, const Expr& most) {
    return cast(where(most > 0, x / most, 1) * (0x1p62 / kMostCategories), DType::Int64);
  };
  const Value totals = scan(Scan::Sum, map(in_steps, widen(weights), greatest), last);
  Shape sizes = weights.sizes();
  sizes.back() = count;
  const Value darts = random_below(key, sizes, narrow(totals, last, weights.size(last) - 1, 1));
  return if_usable(cast(search(totals, darts, Side::Right), DType::Int64), greatest);
}

Value multinomial(const Value& self, std::int64_t count, bool replaces, Unused /*generator*/) {
  check(self.rank() == 1 || self.rank() == 2, "the probabilities must have 1 or 2 dims, got {}",
        self.sizes());
  check(is_floating(self.dtype()), "the probabilities must be floating, got {}", self.dtype());
  check(count > 0, "the number of samples must be positive, got {}", count);
  const std::int64_t categories = self.size(-1);
  check(0 < categories && categories <= kMostCategories,
        "there must be from 1 to 2^24 categories, got {}", categories);
  check(replaces || count <= categories, "cannot draw {} of {} categories without replacement",
        count, categories);
  const RandomKey key = next_key(self.graph());
  return replaces && count > 1 ? sample_again_and_again(key, self, count)
                               : sample_distinct(key, self, count);
}

// Keys of 64 bits hardly ever tie, which would favour the first.
Value randperm(Graph& graph, std::int64_t n, std::optional<DType> wanted) {
  const DType dtype = wanted.value_or(DType::Int64);
  check(n >= 0, "n must not be negative, got {}", n);
  check(dtype != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  Scalar(std::max<std::int64_t>(n - 1, 0)).check_fits(dtype);
  check(dtype != DType::Float16 || n <= 2049, "float16 cannot count to {}", n - 1);
  check(dtype != DType::Float32 || n <= (1 << 24) + 1, "float32 cannot count to {}", n - 1);
  const DType positions = dtype == DType::Int64 ? dtype : DType::Int32;
  return cast(sort(random_bits(next_key(graph), {n}), {0, n}, positions).positions, dtype);
}

const Family kChoices([](Registry& ops) {
  ops.define(
      "multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, "
      "Generator? generator=None) -> Tensor",
      multinomial);
  const std::string options =
      "ScalarType? dtype=long, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None) -> Tensor";
  ops.define("randperm(SymInt n, *, " + options,
             [](Graph& graph, std::int64_t n, std::optional<DType> dtype, Unused, Unused, Unused) {
               return randperm(graph, n, dtype);
             });
  ops.define("randperm.generator(SymInt n, *, Generator? generator, " + options,
             [](Graph& graph, std::int64_t n, Unused, std::optional<DType> dtype, Unused, Unused,
                Unused) { return randperm(graph, n, dtype); });
});

}  // namespace

// Each category waits for an exponential time at the rate of its weight, and the first ones win.
Value sample_distinct(const RandomKey& key, const Value& weights, std::int64_t count) {
  const std::int64_t last = weights.rank() - 1;
  const Value rates = screened(weights);
  const Value speeds = rates / cast(exponential(key, weights.sizes()), rates.dtype());
  const auto [fastest, winners] = sort(speeds, {last, count, true}, DType::Int32);
  return if_usable(cast(winners, DType::Int64), narrow(fastest, last, 0, 1));
}

}  // namespace pumice::ops
