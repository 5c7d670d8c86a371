// Bags of embeddings, and the gradients of tables.
#include "graph/accumulate.h"
#include "graph/require.h"
#include "graph/segments.h"
#include "graph/sort.h"
#include "ops/call.h"
#include "ops/indices.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using Int = std::int64_t;
using OptionalValue = std::optional<Value>;

// In PyTorch's order.
enum class BagMode : std::uint8_t { Sum, Mean, Max };

Value or_else(const Value& condition, const Value& x, const Scalar& other) {
  const auto choose = [](const Expr& a, const Expr& b, const Expr& c) { return where(a, b, c); };
  return map(choose, condition, x, x.graph().number(other, x.dtype()));
}

Places bag_rows(const Shape& table, const Value& indices, bool wraps = false) {
  return Places::across(table, {0}, {indices}, 0, wraps);
}

Value rows_of(const Value& table, const Value& indices) {
  return take_at(table, bag_rows(table.sizes(), indices));
}

// With no padding, `padding` is -1, which no good index is.
Value is_real(const Value& indices, Int padding) {
  return map(std::not_equal_to(), indices, indices.graph().number(padding, indices.dtype()));
}

// `rows` has one for each index.
Value table_gradient(const Value& rows, const Value& indices, Int table_rows, bool averages,
                     DType dtype) {
  const Value zeros = full(rows.graph(), {table_rows, rows.size(-1)}, 0, dtype);
  return contiguous(accumulate_at(zeros, bag_rows(zeros.sizes(), indices), rows,
                                  {.includes_self = false, .averages = averages}));
}

Value embedding_dense_backward(const Value& gradient, const Value& indices, Int table_rows,
                               Int padding, bool averages) {
  check_index_dtype(indices);
  check(gradient.rank() > 0 && gradient.numel() == indices.numel() * gradient.size(-1),
        "a gradient of sizes {} does not fit indices of sizes {}", gradient.sizes(),
        indices.sizes());
  const Value list = flattened(indices);
  Value rows = reshape(gradient, {list.numel(), gradient.size(-1)});
  if (padding >= 0) rows = or_else(unsqueeze(is_real(list, padding), 1), rows, 0);
  return table_gradient(rows, list, table_rows, averages, gradient.dtype());
}

Value embedding_renorm(const Value& table, const Value& indices, const Value& most, double order) {
  check(table.rank() == 2, "the weight must have 2 dims, got sizes {}", table.sizes());
  check_index_dtype(indices);
  const Places places = bag_rows(table.sizes(), flattened(indices), true);
  const Value rows = widen(take_at(table, places));
  const Value norms = call("linalg_vector_norm", rows, order, Ints{1}, true, std::optional<Int>());
  const auto shrink = [](const Expr& x, const Expr& norm, const Expr& limit) {
    return where(norm > limit, x * (limit / (norm + 1e-7)), x);
  };
  return put_at(table, places,
                cast(map(shrink, rows, norms, cast(most, rows.dtype())), table.dtype()));
}

// Bad offsets are clamped, so that nothing is read out of range before they are raised.
Stretches bags_of(const Value& offsets, Int length, Int bags) {
  Graph& graph = offsets.graph();
  const Value all = graph.number(length, DType::Int64);
  const Value bag = coordinate(graph, {bags}, 0, DType::Int32);
  const Value last = graph.number(offsets.numel() - 1, DType::Int32);
  const Value next = map([](const Expr& i, const Expr& n) { return minimum(i + 1, n); }, bag, last);
  const Value starts = cast(narrow(offsets, 0, 0, bags), DType::Int64);
  const auto end_of = [](const Expr& i, const Expr& j, const Expr& offset, const Expr& n) {
    return where(i < j, cast(offset, DType::Int64), n);
  };
  const Value ends = map(end_of, bag, next, rows_of(offsets, next), all);
  const auto is_valid = [](const Expr& i, const Expr& start, const Expr& end, const Expr& n) {
    return ((i > 0) | (start == 0)) & (start <= end) & (end <= n);
  };
  const auto clamp = [](const Expr& offset, const Expr& n) {
    return cast(minimum(maximum(offset, 0), n), DType::Int32);
  };
  const Value checked = require(ends, map(is_valid, bag, starts, ends, all),
                                "embedding_bag: offsets must rise from 0, within the indices");
  const Value begun = search(offsets, coordinate(graph, {length}, 0, offsets.dtype()), Side::Right);
  return {map(clamp, starts, all), map(clamp, checked, all),
          map([](const Expr& count) { return maximum(count - 1, 0); }, begun)};
}

// The bag of each index. One past the last offset is in none, and gets the last bag.
Value clamped_bags(const Value& bag_of_index, Int bags) {
  return map([](const Expr& bag, const Expr& last) { return minimum(bag, last); }, bag_of_index,
             bag_of_index.graph().number(bags - 1, bag_of_index.dtype()));
}

// The index that gave each greatest element: the first, if several did.
Value winning_indices(const Value& rows, const Value& greatest, const Value& indices,
                      const Value& counted, const Stretches& bags) {
  if (rows.numel() == 0 || greatest.numel() == 0) {
    return full(rows.graph(), greatest.sizes(), 0, indices.dtype());
  }
  const auto if_winner = [](const Expr& x, const Expr& most, const Expr& counts, const Expr& i) {
    return where(counts & ((x == most) | isnan(x)), i, INT32_MAX);
  };
  const Value candidates =
      map(if_winner, rows, rows_of(greatest, clamped_bags(bags.keys, greatest.size(0))), counted,
          coordinate(rows.graph(), rows.sizes(), 0, DType::Int32));
  const Value first = reduce_stretches(Reduction::Min, candidates, 0, bags);
  const Value has_one = map([](const Expr& i) { return i < INT32_MAX; }, first);
  return or_else(has_one, rows_of(indices, or_else(has_one, first, 0)), 0);
}

void check_bag_arguments(const Value& table, const Value& indices, const Value& offsets,
                         BagMode mode, const OptionalValue& weights, bool has_last_offset) {
  check(table.rank() == 2, "the weight must have 2 dims, got sizes {}", table.sizes());
  check_floating(table, Fault::Runtime);
  check_index_dtype(indices);
  check_index_dtype(offsets);
  check(indices.rank() == 1 && offsets.rank() == 1,
        "indices and offsets must be vectors, got sizes {} and {}", indices.sizes(),
        offsets.sizes());
  check(mode <= BagMode::Max, "the mode must be 0, 1 or 2");
  check(!has_last_offset || offsets.numel() > 0, "include_last_offset needs at least one offset");
  check(!weights || mode == BagMode::Sum, "per_sample_weights need the mode sum");
  check(!weights || (weights->sizes() == indices.sizes() && weights->dtype() == table.dtype()),
        "per_sample_weights must be {} of sizes {}", table.dtype(), indices.sizes());
}

// Beside the bags: the bag of each index, their sizes and the winning indices, shaped as on CUDA.
Values embedding_bag(const Value& table, const Value& indices, const Value& offsets,
                     Unused /*scale_grad_by_freq*/, BagMode mode, Unused /*sparse*/,
                     const OptionalValue& weights, bool has_last_offset, Int padding) {
  check_bag_arguments(table, indices, offsets, mode, weights, has_last_offset);
  Graph& graph = table.graph();
  const Int count = offsets.numel() - (has_last_offset ? 1 : 0);
  const Stretches bags = bags_of(offsets, indices.numel(), count);
  const Value counted = unsqueeze(is_real(indices, padding), 1);
  const Value sizes = padding < 0
                          ? unsqueeze(bags.ends - bags.starts, 1)
                          : reduce_stretches(Reduction::Sum, cast(counted, DType::Int32), 0, bags);

  const Reduction reduction = mode == BagMode::Max ? Reduction::Max : Reduction::Sum;
  Value rows = widen(rows_of(table, indices));
  if (weights) rows = rows * unsqueeze(widen(*weights), 1);
  if (padding >= 0) rows = or_else(counted, rows, identity(reduction, rows.dtype()));
  const Value totals = reduce_stretches(reduction, rows, 0, bags);
  const auto finish = [mode](const Expr& total, const Expr& size) {
    return where(size > 0, mode == BagMode::Mean ? total / cast(size, total.dtype()) : total, 0);
  };

  const DType index_dtype = promote(indices.dtype(), offsets.dtype());
  const Value winners = mode == BagMode::Max ? winning_indices(rows, totals, indices, counted, bags)
                                             : full(graph, {0}, 0, index_dtype);
  const auto first_ones = [&](const Value& x) { return narrow(x, 0, 0, count).layout; };
  return {contiguous(cast(map(finish, totals, sizes), table.dtype())), cast(bags.keys, index_dtype),
          put_in(copy(full(graph, offsets.sizes(), 0, index_dtype)), first_ones,
                 cast(flattened(sizes), index_dtype)),
          cast(winners, index_dtype)};
}

// For each index, the widened gradient of its bag, or zeros.
Value gradient_rows(const Value& gradient, const Value& indices, const Value& bag_of_index,
                    Int padding) {
  check(gradient.rank() == 2 && indices.rank() == 1 && bag_of_index.sizes() == indices.sizes(),
        "a gradient of sizes {} and offset2bag of sizes {} do not fit indices of sizes {}",
        gradient.sizes(), bag_of_index.sizes(), indices.sizes());
  if (gradient.numel() == 0) {
    return full(gradient.graph(), {indices.numel(), gradient.size(1)}, 0,
                widened(gradient.dtype()));
  }
  const Value bags = clamped_bags(bag_of_index, gradient.size(0));
  const Value counts = map(std::equal_to(), bags, bag_of_index) * is_real(indices, padding);
  return or_else(unsqueeze(counts, 1), widen(rows_of(gradient, bags)), 0);
}

Value bag_dense_backward(const Value& gradient, const Value& indices, const Value& bag_of_index,
                         const Value& bag_sizes, const Value& winners, Int table_rows,
                         bool averages, BagMode mode, const OptionalValue& weights, Int padding) {
  check(gradient.rank() == 2 && bag_sizes.rank() == 1 && bag_sizes.numel() >= gradient.size(0),
        "a gradient of sizes {} does not fit bag sizes {}", gradient.sizes(), bag_sizes.sizes());
  const Value sizes = unsqueeze(narrow(bag_sizes, 0, 0, gradient.size(0)), 1);
  const auto share = [mode](const Expr& x, const Expr& size) {
    return where(size > 0, mode == BagMode::Mean ? x / cast(size, x.dtype()) : x, 0);
  };
  const Value shares = mode == BagMode::Sum ? gradient : map(share, widen(gradient), sizes);
  if (mode == BagMode::Max) {
    const Value zeros = full(gradient.graph(), {table_rows, gradient.size(1)}, 0, gradient.dtype());
    return contiguous(accumulate_at(zeros, places_along(zeros, 0, winners), shares));
  }
  Value rows = gradient_rows(shares, indices, bag_of_index, padding);
  if (weights) rows = rows * unsqueeze(widen(*weights), 1);
  return table_gradient(rows, indices, table_rows, averages, gradient.dtype());
}

Value bag_backward(const Value& gradient, const Value& indices, Unused /*offsets*/,
                   const Value& bag_of_index, const Value& bag_sizes, const Value& winners,
                   Int table_rows, bool averages, BagMode mode, bool is_sparse,
                   const OptionalValue& weights, Int padding) {
  check(!is_sparse, Fault::Unsupported, "sparse tensors have no kernels");
  return bag_dense_backward(gradient, indices, bag_of_index, bag_sizes, winners, table_rows,
                            averages, mode, weights, padding);
}

Value sample_weights_backward(const Value& gradient, const Value& table, const Value& indices,
                              Unused /*offsets*/, const Value& bag_of_index, BagMode mode,
                              Int padding) {
  check(mode == BagMode::Sum, "per_sample_weights need the mode sum");
  const Value products =
      gradient_rows(gradient, indices, bag_of_index, padding) * widen(rows_of(table, indices));
  return cast(reduce(Reduction::Sum, products, {1}, false), gradient.dtype());
}

void define_bags(Registry& ops) {
  const std::string head = "(Tensor weight, Tensor indices, Tensor offsets, ";
  const std::string options =
      "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
      "Tensor? per_sample_weights=None, bool include_last_offset=False";
  const std::string results = ") -> (Tensor, Tensor, Tensor, Tensor)";
  for (const char* name : {"_embedding_bag", "_embedding_bag_forward_only"}) {
    ops.define(fmt::format("{}{}{}, int padding_idx=-1{}", name, head, options, results),
               embedding_bag);
  }
  ops.define("embedding_bag" + head + options + results,
             [](const Value& table, const Value& indices, const Value& offsets, Unused,
                BagMode mode, Unused, const OptionalValue& weights, bool has_last) {
               return embedding_bag(table, indices, offsets, {}, mode, {}, weights, has_last, -1);
             });
  ops.define(
      "embedding_bag.padding_idx" + head +
          "bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, "
          "bool include_last_offset, int? padding_idx" +
          results,
      [](const Value& table, const Value& indices, const Value& offsets, Unused, BagMode mode,
         Unused, const OptionalValue& weights, bool has_last, std::optional<Int> padding) {
        return embedding_bag(table, indices, offsets, {}, mode, {}, weights, has_last,
                             padding ? *padding + (*padding < 0 ? table.size(0) : 0) : -1);
      });
}

const Family kEmbedding([](Registry& ops) {
  define_bags(ops);
  ops.define(
      "embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, "
      "SymInt padding_idx, bool scale_grad_by_freq) -> Tensor",
      embedding_dense_backward);
  ops.define(
      "embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor",
      embedding_renorm);
  const std::string saved =
      "Tensor offset2bag, Tensor bag_size, Tensor maximum_indices, SymInt num_weights, "
      "bool scale_grad_by_freq, int mode, ";
  const std::string rest = "Tensor? per_sample_weights, int padding_idx=-1) -> Tensor";
  ops.define("_embedding_bag_backward(Tensor grad, Tensor indices, Tensor offsets, " + saved +
                 "bool sparse, " + rest,
             bag_backward);
  ops.define("_embedding_bag_dense_backward(Tensor grad, Tensor indices, " + saved + rest,
             bag_dense_backward);
  ops.define(
      "_embedding_bag_per_sample_weights_backward(Tensor grad, Tensor weight, Tensor indices, "
      "Tensor offsets, Tensor offset2bag, int mode, int padding_idx=-1) -> Tensor",
      sample_weights_backward);
});

}  // namespace
}  // namespace pumice::ops
