// From elements to their counts, and from counts back to elements.
#include <cmath>

#include "graph/accumulate.h"
#include "graph/require.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "graph/tally.h"
#include "ops/indices.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using Int = std::int64_t;

Value over_all(Reduction reduction, const Value& x) {
  return reduce(reduction, x, all_dims(x.rank()), false);
}

// Reads back a total of integers, none of which may be negative.
Int read_total(Reduction reduction, const Value& x, std::string_view what) {
  const auto unless_negative = [](const Expr& total, const Expr& least) {
    return where(least < 0, -1, total);
  };
  const Value wide = cast(x, DType::Int64);
  const Value answer =
      map(unless_negative, over_all(reduction, wide), over_all(Reduction::Min, wide));
  const Int total = x.graph().read_back(answer).to_int();
  check(total >= 0, "{} must not be negative", what);
  return total;
}

Value bincount(const Value& self, const std::optional<Value>& weights, Int least_bins) {
  check(is_integer(self.dtype()), Fault::NotImplemented, "not implemented for {}", self.dtype());
  check(self.rank() == 1, "the input must be a vector, got sizes {}", self.sizes());
  check(least_bins >= 0, "minlength must not be negative, got {}", least_bins);
  if (self.numel() == 0) return full(self.graph(), {least_bins}, 0, DType::Int64);
  check(!weights || weights->sizes() == self.sizes(), "the weights must have sizes {}",
        self.sizes());
  const Int greatest = read_total(Reduction::Max, self, "the input");
  check(greatest < INT64_MAX, "{} bins are too many", greatest);
  const Int bins = std::max(greatest + 1, least_bins);
  const Value keys = cast(self, DType::Int32);
  if (!weights) return cast(histogram(keys, bins), DType::Int64);
  const DType dtype = weights->dtype() == DType::Float32 ? DType::Float32 : DType::Float64;
  return accumulate_at(full(self.graph(), {bins}, 0, dtype), Places::along(0, keys), *weights);
}

// Equal bounds stand for those of the data.
Values histogram_range(const Value& x, double low, double high) {
  const auto number = [&](double value) { return x.graph().number(value, x.dtype()); };
  if (!is_floating(x.dtype())) {
    low = std::trunc(low);
    high = std::trunc(high);
  }
  check(std::isfinite(low) && std::isfinite(high) && low <= high,
        "the range must be finite and rising, got {} to {}", low, high);
  if (low < high || x.numel() == 0) return {number(low), number(high)};
  const Value least = over_all(Reduction::Min, x);
  const Value greatest = over_all(Reduction::Max, x);
  const auto is_finite = [](const Expr& a, const Expr& b) {
    return (abs(a) < INFINITY) & (abs(b) < INFINITY);
  };
  Value margin = cast(map(std::equal_to(), least, greatest), x.dtype());
  if (is_floating(x.dtype())) {
    margin = require(margin, map(is_finite, least, greatest),
                     "histc: the range of the input is not finite");
  }
  return {least - margin, greatest + margin};
}

Value histc(const Value& self, Int bins, double low, double high) {
  check(bins > 0, "bins must be positive, got {}", bins);
  // The CPU refuses integers, but code written for a GPU relies on them, as CUDA takes them.
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  const Value x = is_floating(self.dtype()) ? widen(self) : cast(self, DType::Int64);
  const Values range = histogram_range(x, low, high);
  const auto bin_of = [](const Expr& a, const Expr& from, const Expr& to, const Expr& count) {
    const Expr bin = cast((a - from) * cast(count, a.dtype()) / (to - from), DType::Int32);
    return where((from <= a) & (a <= to), minimum(bin, count - 1), -1);
  };
  const Value keys = map(bin_of, x, range[0], range[1], x.graph().number(bins, DType::Int32));
  return cast(histogram(keys, bins), self.dtype());
}

// Each position, as many times as its count says.
Value repeat_positions(const Value& repeats, std::optional<Int> given_total) {
  check(repeats.rank() == 1, "repeats must be a vector, got sizes {}", repeats.sizes());
  check_index_dtype(repeats, Fault::NotImplemented);
  Graph& graph = repeats.graph();
  if (repeats.numel() == 0) return copy(repeats);
  const Int total = given_total ? *given_total : read_total(Reduction::Sum, repeats, "repeats");
  Value counts = cast(repeats, DType::Int64);
  if (given_total) {
    const auto is_valid = [](const Expr& count, const Expr& sum, const Expr& expected) {
      return (count >= 0) & (sum == expected);
    };
    counts = require(
        counts,
        map(is_valid, counts, over_all(Reduction::Sum, counts), graph.number(total, DType::Int64)),
        "repeat_interleave: repeats must not be negative, and must add up to output_size");
  }
  const Value found =
      search(scan(Scan::Sum, counts, 0), coordinate(graph, {total}, 0), Side::Right);
  // Under a wrong total, a later gather must not raise an index of its own instead.
  const auto within = [](const Expr& i, const Expr& last) { return minimum(i, last); };
  return cast(map(within, found, graph.number(counts.numel() - 1, DType::Int32)), repeats.dtype());
}

Value repeat_each(const Value& self, Int repeats, std::optional<Int> along,
                  std::optional<Int> total) {
  check(repeats >= 0, "repeats must not be negative, got {}", repeats);
  const Value x = along ? at_least_1d(self) : flattened(self);
  const Int dim = wrap_dim(along.value_or(0), x.rank());
  Shape sizes = x.sizes();
  sizes.insert(sizes.begin() + dim + 1, repeats);
  const Value repeated = copy(expand(unsqueeze(x, dim + 1), sizes), all_dims(x.rank() + 1));
  sizes.erase(sizes.begin() + dim + 1);
  sizes[dim] *= repeats;
  check(total.value_or(sizes[dim]) == sizes[dim], "output_size must be {}", sizes[dim]);
  return reshape(repeated, sizes);
}

Value repeat_by(const Value& self, const Value& repeats, std::optional<Int> along,
                std::optional<Int> total) {
  const Value x = along ? self : flattened(self);
  const Int dim = wrap_dim(along.value_or(0), x.rank());
  check(repeats.rank() <= 1 && (repeats.numel() == 1 || repeats.numel() == x.size(dim)),
        "repeats of sizes {} do not fit a dim of size {}", repeats.sizes(), x.size(dim));
  const Value positions = repeat_positions(expand(repeats, {x.size(dim)}), total);
  return take_at(at_least_1d(x), slices_at(x, dim, positions));
}

const Family kCounting([](Registry& ops) {
  ops.define("bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor", bincount);
  ops.define("histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor", histc);
  const auto repeat = [](std::string_view head) {
    return fmt::format("repeat_interleave.{}, *, SymInt? output_size=None) -> Tensor", head);
  };
  ops.define(repeat("Tensor(Tensor repeats"), repeat_positions);
  ops.define(repeat("self_Tensor(Tensor self, Tensor repeats, int? dim=None"), repeat_by);
  ops.define(repeat("self_int(Tensor self, SymInt repeats, int? dim=None"), repeat_each);
});

}  // namespace
}  // namespace pumice::ops
