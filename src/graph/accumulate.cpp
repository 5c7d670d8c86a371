// The indices become one list of keys, and the values of equal keys are brought together: by
// comparing every pair if there are few, by a tally if each key has few values, or else by a sort.
#include "graph/accumulate.h"

#include <algorithm>
#include <bit>

#include "graph/require.h"
#include "graph/segments.h"
#include "graph/sort.h"
#include "graph/tally.h"
#include "kernels/words.h"

namespace pumice::graph {
namespace {

// This many comparisons take about as long as the launches that a sort would add.
constexpr double kMostPairs = 1 << 21;
// Rewriting an array of fewer elements than this costs no more than the launch that would spare it.
constexpr std::int64_t kLeastSparseElements = 1 << 20;
constexpr std::int64_t kLeastPlacesPerKey = 4;
// A tally costs about a quarter as much for each value as a sort does for each key.
constexpr std::int64_t kMostTalliedPerKey = 4;
constexpr std::int64_t kLeastTalliedKeys = 1 << 13;
constexpr std::int64_t kMostBinsPerTerm = 32;

Shape joined(Shape a, const Shape& b, const Shape& c = {}) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

// With dims of size 1 after its own.
Value with_rank(Value x, std::int64_t rank) {
  while (x.rank() < rank) x = unsqueeze(x, x.rank());
  return x;
}

// The selection as [rows..., list, columns...]. Keys never vary along the columns.
class Arrangement {
 public:
  explicit Arrangement(const Places& places) : places_(places) {
    std::int64_t first_column = std::ssize(places.sizes);
    while (first_column > places.first + places.list_rank && !varies(first_column - 1)) {
      columns_.insert(columns_.begin(), --first_column);
    }
    rows_ = other_dims(places.list(), first_column);
    order_ = joined(rows_, places.list(), columns_);
  }

  std::int64_t dim() const { return std::ssize(rows_); }
  std::int64_t length() const { return numel(pick(places_.sizes, places_.list())); }

  // With `middle` in place of the list.
  Shape sizes(const Shape& middle) const {
    return joined(pick(places_.sizes, rows_), middle, pick(places_.sizes, columns_));
  }

  Value arrange(const Value& selection) const {
    return reshape(permute(selection, order_), sizes({length()}));
  }

  Value restore(const Value& arranged) const {
    Dims inverse(order_.size());
    for (std::size_t i = 0; i < order_.size(); ++i) inverse[order_[i]] = i;
    return permute(reshape(arranged, pick(places_.sizes, order_)), inverse);
  }

  // All of an array that the indices could reach, with the indexed dims in place of the list.
  Layout reach(const Value& array) const {
    const Layout start = places_.start(array);
    return {sizes(pick(array.sizes(), places_.dims)),
            joined(pick(start.strides, rows_), pick(array.strides(), places_.dims),
                   pick(start.strides, columns_)),
            start.offset};
  }

  // The row-major number of each pick's place among `indexed`, or their count if an index is bad.
  Value keys(const Shape& indexed) const {
    kernels::check_addressable(numel(indexed), INT32_MAX - 1);
    const auto number = [&](std::int64_t n) {
      return places_.indices[0].graph().number(n, DType::Int32);
    };
    const auto append = [](const Expr& outer, const Expr& size, const Expr& inner) {
      return where((outer | inner) < 0, -1, outer * size + inner);
    };
    Value keys;
    for (std::size_t i = 0; i < indexed.size(); ++i) {
      const Value index = checked_index(as_list(places_.indices[i]), indexed[i], places_.wraps);
      keys = i == 0 ? index : map(append, keys, number(indexed[i]), index);
    }
    const auto bad_last = [](const Expr& key, const Expr& n) { return where(key < 0, n, key); };
    return map(bad_last, keys, number(numel(indexed)));
  }

 private:
  bool varies(std::int64_t dim) const {
    const auto moves = [&](const Value& index) { return index.strides()[dim] != 0; };
    return places_.sizes[dim] > 1 && std::ranges::any_of(places_.indices, moves);
  }

  // [rows..., list], with one row for all those that are alike.
  Value as_list(Value index) const {
    Shape sizes;
    for (const std::int64_t dim : rows_) {
      if (!varies(dim)) index = narrow(index, dim, 0, 1);
      sizes.push_back(index.size(dim));
    }
    return reshape(permute(index, joined(rows_, places_.list())), joined(sizes, {length()}));
  }

  const Places& places_;
  Dims rows_;
  Dims columns_;
  Dims order_;
};

// For each wanted key: the combination of its values, and their number.
struct Groups {
  Value totals;
  Value counts;
  Value leaders;  // if the list's own keys are wanted: which pick has the total for each
};

struct Grouping {
  Reduction reduction;
  Value keys;
  Value values;
  std::int64_t slots;
  bool is_sparse = false;  // whether the list's own keys are wanted, or else every slot

  std::int64_t dim() const { return keys.rank() - 1; }

  // 0, 1, 2, ... along the list.
  Value counting(std::int64_t count) const {
    Shape sizes = keys.sizes();
    sizes.back() = count;
    return coordinate(keys.graph(), sizes, dim(), DType::Int32);
  }

  Groups by_pairs() const {
    const Value wanted = is_sparse ? keys : counting(slots);
    const Value terms = unsqueeze(values, dim());
    const Value matches = map(std::equal_to(), with_rank(unsqueeze(keys, dim()), terms.rank()),
                              with_rank(wanted, terms.rank()));
    const Expr nothing = Expr::constant(identity(reduction, values.dtype()), values.dtype());
    const auto if_so = [&](const Expr& is_match, const Expr& x) {
      return where(is_match, x, nothing);
    };
    const Value chosen = map(if_so, matches, terms);
    // With the same sizes, the count is part of the same row program.
    const Value ones = cast(expand(matches, chosen.sizes()), DType::Int32);
    return {reduce(reduction, chosen, {dim() + 1}, false),
            reduce(Reduction::Sum, ones, {dim() + 1}, false), counting(keys.size(-1))};
  }

  Groups by_sorting() const {
    const auto key_bits = std::bit_width<std::uint64_t>(slots);
    const auto [sorted, order] =
        sort(keys, {.dim = dim(), .count = keys.size(-1), .key_bits = key_bits}, DType::Int32);
    Stretches stretches{.keys = sorted};
    Value leaders;
    if (is_sparse) {
      stretches.starts = search(sorted, keys, Side::Left);
      leaders = take_at(order, Places::along(dim(), stretches.starts));
      const auto if_leader = [](const Expr& own, const Expr& leader, const Expr& start,
                                const Expr& end) { return where(own == leader, end, start); };
      stretches.ends = map(if_leader, counting(keys.size(-1)), leaders, stretches.starts,
                           search(sorted, keys, Side::Right));
    } else {
      const Value bounds = search(sorted, counting(slots + 1), Side::Left);
      stretches.starts = narrow(bounds, dim(), 0, slots);
      stretches.ends = narrow(bounds, dim(), 1, slots);
    }
    const Value totals = reduce_stretches(reduction, pick_from(values, order), dim(), stretches);
    const Value counts = with_rank(stretches.ends - stretches.starts, totals.rank());
    return {totals, expand(counts, totals.sizes()), leaders};
  }

  bool suits_tally() const {
    const std::int64_t length = keys.size(-1);
    return can_tally(reduction, values.dtype()) && length > kMostBinsPerTerm &&
           keys.numel() >= kLeastTalliedKeys && slots <= kMostBinsPerTerm * length &&
           values.numel() <= kMostTalliedPerKey * keys.numel() &&
           values.numel() / length * std::max(slots, length) <= INT32_MAX;
  }

  // Counts that are not needed are given as 1, which saves a pass.
  Groups by_tally(bool needs_counts) const {
    Graph& graph = keys.graph();
    Shape sizes = values.sizes();
    sizes[dim()] = slots;
    const std::int64_t count = numel(sizes);
    const Value numbers =
        coordinate(graph, {count}, 0, DType::Int32).with(Layout::contiguous(sizes));
    const auto bin_of = [](const Expr& first, const Expr& key, const Expr& step, const Expr& end) {
      return where(key < end, first + key * step, -1);
    };
    const Value bins = map(bin_of, narrow(numbers, dim(), 0, 1), with_rank(keys, values.rank()),
                           graph.number(numbers.strides()[dim()], DType::Int32),
                           graph.number(slots, DType::Int32));
    return {tally(reduction, bins, values, count),
            needs_counts ? histogram(bins, count) : full(graph, {count}, 1, DType::Int32)};
  }

  Groups groups(bool needs_counts) const {
    if (suits_tally()) return by_tally(needs_counts);
    const auto wanted = static_cast<double>(is_sparse ? keys.size(-1) : slots);
    const bool are_few = wanted * static_cast<double>(values.numel()) <= kMostPairs;
    return are_few || keys.size(-1) == 1 ? by_pairs() : by_sorting();
  }

  // Reorders the list of something shaped like the values.
  Value pick_from(const Value& x, const Value& picks) const {
    return take_at(x, Places::along(dim(), expand(with_rank(picks, x.rank()), x.sizes())));
  }
};

Expr combined(Reduction reduction, const Expr& a, const Expr& b) {
  if (reduction == Reduction::Sum) return a + b;
  if (reduction == Reduction::Product) return a * b;
  return reduction == Reduction::Max ? maximum(a, b) : minimum(a, b);
}

Expr average(const Expr& sum, const Expr& terms, DType dtype) {
  const Expr divisor = cast(terms, sum.dtype());
  if (is_floating(dtype)) return sum / divisor;
  const Expr wrapped = widen(cast(sum, dtype));
  return wrapped / divisor - cast(fmod(wrapped, divisor) < 0, sum.dtype());
}

Value updated(const Value& old, const Groups& groups, const Accumulation& how) {
  const auto update = [&](const Expr& before, const Expr& total, const Expr& count) {
    Expr after = how.includes_self ? combined(how.reduction, widen(before), total) : total;
    if (how.averages) after = average(after, how.includes_self ? count + 1 : count, old.dtype());
    return where(count > 0, cast(after, old.dtype()), before);
  };
  return map(update, old, reshape(groups.totals, old.sizes()), reshape(groups.counts, old.sizes()));
}

}  // namespace

Value accumulate_at(const Value& x, const Places& places, const Value& values,
                    const Accumulation& how) {
  const Value spread = expand(values, places.sizes);
  if (spread.numel() == 0 || x.numel() == 0) return put_at(x, places, cast(spread, x.dtype()));
  const Arrangement arrangement(places);
  const Shape indexed = pick(x.sizes(), places.dims);
  Reduction reduction = how.reduction;
  if (x.dtype() == DType::Bool && reduction == Reduction::Sum) reduction = Reduction::Max;
  if (x.dtype() == DType::Bool && reduction == Reduction::Product) reduction = Reduction::Min;

  Grouping grouping{reduction, arrangement.keys(indexed),
                    cast(arrangement.arrange(spread), widened(x.dtype())), numel(indexed)};
  // A few updates to a large array in memory leave the rest of it alone.
  grouping.is_sparse = is_in_memory(*x.node) && !x.layout.is_expanded() &&
                       x.numel() >= kLeastSparseElements && !grouping.suits_tally() &&
                       numel(indexed) >= kLeastPlacesPerKey * arrangement.length();
  Groups groups = grouping.groups(!how.includes_self || how.averages);
  if (how.scale) groups.totals = groups.totals * cast(*how.scale, groups.totals.dtype());
  if (!grouping.is_sparse) {
    const auto reach = [&](const Value& array) { return arrangement.reach(array); };
    return put_in(x, reach, updated(x.with(reach(x)), groups, how));
  }
  // Picks of one place all store the same value. Looking it up also has every old value read first.
  const Value fresh = updated(arrangement.arrange(take_at(x, places)), groups, how);
  return put_at(x, places, arrangement.restore(grouping.pick_from(fresh, groups.leaders)));
}

}  // namespace pumice::graph
