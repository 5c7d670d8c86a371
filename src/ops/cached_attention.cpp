// Causal attention over a cache of keys and values, to which it first appends.
#include <limits>

#include "graph/matmul.h"
#include "ops/call.h"

namespace pumice::ops {
namespace {

void check_cache(const Value& query, const Value& fresh, const Value& cache) {
  check(fresh.dtype() == query.dtype() && cache.dtype() == query.dtype(),
        "keys, values and caches need the query's dtype {}, got {} and {}", query.dtype(),
        fresh.dtype(), cache.dtype());
  check(fresh.rank() == 4 && fresh.size(0) == query.size(0) && fresh.size(2) == query.size(2) &&
            fresh.size(1) > 0 && query.size(1) % fresh.size(1) == 0,
        "keys or values of sizes {} do not fit a query of sizes {}", fresh.sizes(), query.sizes());
  check(cache.rank() == 4 && cache.size(2) >= fresh.size(2) &&
            pick(cache.sizes(), {0, 1, 3}) == pick(fresh.sizes(), {0, 1, 3}),
        "a cache of sizes {} cannot take sizes {}", cache.sizes(), fresh.sizes());
}

Value as_counts(std::string_view name, const Value& given, const Shape& sizes) {
  check(given.dtype() == DType::Int32 || given.dtype() == DType::Int64,
        "{} must be int32 or int64, got {}", name, given.dtype());
  check(given.numel() == numel(sizes), "{} must have {} elements, got sizes {}", name, numel(sizes),
        given.sizes());
  return cast(reshape(given, sizes), DType::Int32);
}

// Writes `fresh` at `slots` along dim 2, and gives the cache as it then is.
Value append(const Value& cache, const Value& fresh, const Value& slots) {
  Layout start{fresh.sizes(), cache.strides(), cache.layout.offset};
  start.strides[2] = 0;
  const Gather steps{{{cache.size(2), cache.strides()[2]}}, false};
  const Value filled = update(cache, start, fresh, {slots}, steps);
  cache.graph().write(cache, filled);
  return filled;
}

Value cached_attention(const Value& query, const Value& key, const Value& value,
                       const Value& key_cache, const Value& value_cache, const Value& position,
                       const std::optional<Value>& first, double scale,
                       std::optional<std::int64_t> window, std::optional<double> softcap) {
  check(is_floating(query.dtype()) && query.rank() == 4,
        "the query must be floating and have 4 dims, got {} of sizes {}", query.dtype(),
        query.sizes());
  check_cache(query, key, key_cache);
  check_cache(query, value, value_cache);
  check(key.size(3) == query.size(3) && key.size(1) == value.size(1) &&
            key_cache.size(2) == value_cache.size(2),
        "a query of sizes {} does not fit caches of sizes {} and {}", query.sizes(),
        key_cache.sizes(), value_cache.sizes());
  check(window.value_or(1) > 0, "the window must be positive, got {}", window.value_or(1));
  check(softcap.value_or(1) > 0, "the soft cap must be positive, got {}", softcap.value_or(1));

  Graph& graph = query.graph();
  const DType dtype = query.dtype();
  const std::int64_t batch = query.size(0);
  const std::int64_t queries = query.size(2);
  const std::int64_t capacity = key_cache.size(2);
  const auto whole = [&](std::int64_t number) { return graph.number(number, DType::Int32); };
  const Value cached = as_counts("position", position, {});
  const Value slots = cached + coordinate(graph, {queries, 1}, 0, DType::Int32);
  const Value keys = append(key_cache, key, slots);
  const Value values = append(value_cache, value, slots);

  const Shape grouped{batch, key.size(1), query.size(1) / key.size(1), queries, query.size(3)};
  Value scores = matmul(reshape(query, grouped), unsqueeze(transpose(keys, 2, 3), 2)) * scale;
  if (softcap) scores = map([](const Expr& x) { return tanh(x); }, scores / *softcap) * *softcap;
  const Value places = coordinate(graph, {capacity}, 0, DType::Int32);
  const Value start = first ? as_counts("first", *first, {batch, 1, 1, 1, 1}) : whole(0);
  const auto masked = [](const Expr& score, const Expr& place, const Expr& slot, const Expr& from,
                         const Expr& reach) {
    const Expr is_seen = (place >= from) & (place <= slot) & (slot - place < reach);
    return where(is_seen, score, -std::numeric_limits<double>::infinity());
  };
  scores = map(masked, scores, places, slots, start,
               whole(std::min(window.value_or(capacity), capacity)));
  const Value weights = call("_safe_softmax", scores, -1, std::optional<std::int64_t>());

  // The rest of the cache may hold NaN, which a weight of zero would not hide.
  const auto if_filled = [](const Expr& x, const Expr& place, const Expr& end) {
    return where(place < end, widen(x), 0);
  };
  const Value seen = map(if_filled, values, unsqueeze(places, 1), cached + whole(queries));
  const Value result = cast(matmul(weights, unsqueeze(seen, 2)), dtype);
  return arranged(reshape(result, {batch, query.size(1), queries, value.size(3)}), {0, 2, 1, 3});
}

const Family kCachedAttention([](Registry& ops) {
  // The query is [batch, heads, queries, head], and key and value are those of the same tokens.
  // `position` counts the tokens that the caches hold, and `first` each row's left padding. A query
  // sees `window` keys, its own included. The result's heads lie side by side in memory.
  ops.define(
      "pumice::cached_attention(Tensor query, Tensor key, Tensor value, Tensor(a!) key_cache, "
      "Tensor(b!) value_cache, Tensor position, Tensor? first, float scale, int? window=None, "
      "float? softcap=None) -> Tensor",
      cached_attention);
});

}  // namespace
}  // namespace pumice::ops
