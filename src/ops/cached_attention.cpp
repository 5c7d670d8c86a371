// Causal attention over a cache of keys and values, to which it first appends.
#include "graph/attention.h"
#include "ops/registry.h"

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
  return reshape(given, sizes);
}

// Writes `fresh` from `position` along dim 2, and gives the cache as it then is.
Value append(const Value& cache, const Value& fresh, const Value& position) {
  Layout start{fresh.sizes(), cache.strides(), cache.layout.offset};
  start.strides[2] = 0;
  const Value offsets = coordinate(cache.graph(), {fresh.size(2), 1}, 0, position.dtype());
  const Value slots = position + offsets;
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

  check(query.numel() > 0 && value.numel() > 0,
        "the query and value may not be empty, got sizes {} and {}", query.sizes(), value.sizes());

  const Shape heads{query.size(0), key.size(1)};
  const Shape grouped{heads[0], heads[1], query.size(1) / heads[1], query.size(2), query.size(3)};
  const Shape sizes{query.size(0), query.size(1), query.size(2), value.size(3)};
  const Value cached = as_counts("position", position, {});
  CachePlace place{expand(cached, heads)};
  if (first) place.padding = expand(as_counts("first", *first, {heads[0], 1}), heads);
  Attention attention{reshape(query, grouped),
                      key_cache,
                      value_cache,
                      {.scale = scale, .causal = true, .window = window, .cap = softcap}};

  if (query.size(2) == 1) {
    const Decoded decoded = decode(attention, place, key, value);
    query.graph().write(key_cache, decoded.keys);
    query.graph().write(value_cache, decoded.values);
    return arranged(reshape(decoded.result, sizes), {0, 2, 1, 3});
  }
  attention.key = append(key_cache, key, cached);
  attention.value = append(value_cache, value, cached);
  return reshape(attend_in_cache(attention, place, {0, 3, 1, 2, 4}), sizes);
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
