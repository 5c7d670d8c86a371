// The distinct elements or slices of a tensor. Their number is read back. No NaN equals another.
#include "graph/compact.h"
#include "graph/keep.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "ops/indices.h"
#include "ops/nonzero.h"

namespace pumice::ops {
namespace {

using Int = std::int64_t;

struct Wanted {
  bool inverse;
  bool counts;
};

// Whether each element is the first along a dim, or differs from the one before.
Value starts_run(const Value& x, Int dim) {
  const Value own = coordinate(x.graph(), x.sizes(), dim, DType::Int32);
  const Value before = map([](const Expr& i) { return maximum(i - 1, 0); }, own);
  const auto differs = [](const Expr& a, const Expr& b, const Expr& i) {
    return (i == 0) | (widen(a) != widen(b));
  };
  return map(differs, x, take_at(x, Places::along(dim, before)), own);
}

// The number of each element's run along the last dim, back in the order from before any sort.
Value run_numbers(const Value& starts, const std::optional<Value>& order) {
  const Int last = starts.rank() - 1;
  Value numbers = map([](const Expr& count) { return count - 1; },
                      scan(Scan::Sum, cast(starts, DType::Int32), last));
  if (!order) return numbers;
  return put_at(full(starts.graph(), starts.sizes(), 0, DType::Int32), Places::along(last, *order),
                numbers);
}

// The first of each run in `x`, and then the inverse and the counts, which are empty unless wanted.
// `kept` are the results of a sort that these need.
Values find_runs(const Value& x, const Value& starts, const std::optional<Value>& order,
                 Wanted wanted, Values kept = {}) {
  Graph& graph = starts.graph();
  kept.push_back(starts);
  const Int runs = starts.numel() > 0 ? read_back_and_keep(count_true(starts), kept).to_int() : 0;
  const Value bounds = true_positions(starts, runs + 1);
  const auto length = [](const Expr& start, const Expr& next, const Expr& end) {
    return cast(where(next < 0, end, next) - start, DType::Int64);
  };
  const Value firsts = narrow(bounds, 0, 0, runs);
  const Value nothing = full(graph, {0}, 0, DType::Int64);
  return {compact(x, starts, runs),
          wanted.inverse ? cast(run_numbers(starts, order), DType::Int64) : nothing,
          wanted.counts ? map(length, firsts, narrow(bounds, 0, 1, runs),
                              graph.number(starts.numel(), DType::Int32))
                        : nothing};
}

Values unique_elements(const Value& self, bool sorts, Wanted wanted) {
  Value x = flattened(self);
  std::optional<Value> order;
  Values kept;
  if (sorts) {
    const Sorted sorted = sort(x, {0, x.numel()}, DType::Int32);
    x = sorted.values;
    order = sorted.positions;
    kept = wanted.inverse ? Values{x, *order} : Values{x};
  }
  Values results = find_runs(x, starts_run(x, 0), order, wanted, kept);
  if (wanted.inverse) results[1] = reshape(results[1], self.sizes());
  return results;
}

// A number for each column of a matrix that orders it as a word is in a dictionary. Each round
// ranks the entries of every row, and joins the rows in pairs.
Value column_keys(Value rows) {
  while (rows.size(0) > 1) {
    const auto [values, order] = sort(rows, {1, rows.size(1)}, DType::Int32);
    const Value ranks = run_numbers(starts_run(values, 1), order);
    const Int pairs = ceil_div(rows.size(0), 2);
    const Value seconds =
        map([](const Expr& pair, const Expr& last) { return minimum(2 * pair + 1, last); },
            coordinate(rows.graph(), {pairs}, 0, DType::Int32),
            rows.graph().number(rows.size(0) - 1, DType::Int32));
    const auto join = [](const Expr& a, const Expr& b) {
      return cast(a, DType::Int64) << 32 | cast(b, DType::Int64);
    };
    rows = map(join, narrow(ranks, 0, 0, pairs, 2), take_at(ranks, slices_at(ranks, 0, seconds)));
  }
  return select(rows, 0, 0);
}

Values unique_slices(const Value& self, Int dim, bool sorts, Wanted wanted) {
  check(self.rank() > 0, Fault::Index, "a 0-d tensor has no dim {}", dim);
  dim = wrap_dim(dim, self.rank());
  Dims dims = other_dims({dim}, self.rank());
  const Int width = numel(pick(self.sizes(), dims));
  check(width > 0, "only dim {} may be empty, got sizes {}", dim, self.sizes());
  dims.push_back(dim);
  const Value columns = reshape(permute(self, dims), {width, self.size(dim)});

  Values results;
  if (sorts) {
    const auto [keys, order] = sort(column_keys(columns), {0, self.size(dim)}, DType::Int32);
    results = find_runs(order, starts_run(keys, 0), order, wanted, {keys, order});
  } else {
    results = find_runs(coordinate(self.graph(), {self.size(dim)}, 0, DType::Int32),
                        reduce(Reduction::Max, starts_run(columns, 1), {0}, false), {}, wanted);
  }
  results[0] = take_at(self, slices_at(self, dim, results[0]));
  return results;
}

const Family kUnique([](Registry& ops) {
  const std::string flags = "bool return_inverse=False, bool return_counts=False";
  const std::string results = ") -> (Tensor, Tensor, Tensor)";
  ops.define(
      "_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)",
      [](const Value& self, Unused, bool inverse) {
        const Values all = unique_elements(self, true, {inverse, false});
        return Values{all[0], all[1]};
      });
  ops.define("_unique2(Tensor self, bool sorted=True, " + flags + results,
             [](const Value& self, Unused, bool inverse, bool counts) {
               return unique_elements(self, true, {inverse, counts});
             });
  ops.define("unique_dim(Tensor self, int dim, bool sorted=True, " + flags + results,
             [](const Value& self, Int dim, Unused, bool inverse, bool counts) {
               return unique_slices(self, dim, true, {inverse, counts});
             });
  ops.define("unique_dim_consecutive(Tensor self, int dim, " + flags + results,
             [](const Value& self, Int dim, bool inverse, bool counts) {
               return unique_slices(self, dim, false, {inverse, counts});
             });
  ops.define("unique_consecutive(Tensor self, " + flags + ", int? dim=None" + results,
             [](const Value& self, bool inverse, bool counts, std::optional<Int> dim) {
               return dim ? unique_slices(self, *dim, false, {inverse, counts})
                          : unique_elements(self, false, {inverse, counts});
             });
});

}  // namespace
}  // namespace pumice::ops
