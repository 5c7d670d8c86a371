// The operators of ExecuTorch's language models: rotary embedding, and attention over a cache.
//
// Their tensors are [batch, tokens, heads, head]. A position may be a number or a 0-d tensor, which
// spares a program from reading it back.

#include <cmath>

#include "graph/attention.h"
#include "graph/places.h"
#include "ops/call.h"
#include "ops/rearrange.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

void check_heads(const Value& x) {
  check(x.rank() == 4, "needs sizes [batch, tokens, heads, head], got {}", x.sizes());
}

// As an int32 or an int64.
Value position(const Value& given) {
  check(is_integer(given.dtype()) && given.rank() == 0,
        "the position must be one integer, got {} of sizes {}", given.dtype(), given.sizes());
  return widen(given);
}

// The position of each of `count` tokens.
Value positions(const Value& first, std::int64_t count) {
  const Value start = position(first);
  return start + coordinate(first.graph(), {count}, 0, start.dtype());
}

// Turns pairs of elements by an angle. They lie along `dim` of `pairs`, which has size 2.
Value rotated(const Value& pairs, std::int64_t dim, const Value& cos, const Value& sin) {
  check_floating(pairs);
  const auto turn = [](const Expr& own, const Expr& other, const Expr& place, const Expr& cosine,
                       const Expr& sine) {
    return own * cosine + where(place == 0, -other, other) * sine;
  };
  const Value result =
      map(turn, cast(pairs, DType::Float32), cast(narrow(pairs, dim, 1, 2, -1), DType::Float32),
          coordinate(pairs.graph(), pairs.sizes(), dim, DType::Int32),
          expand(cast(cos, DType::Float32), pairs.sizes()),
          expand(cast(sin, DType::Float32), pairs.sizes()));
  return cast(result, pairs.dtype());
}

// With its last dim cut into two halves if `is_outer`, or else into pairs.
Value halved(const Value& x, bool is_outer) {
  check(x.rank() > 0 && x.size(-1) % 2 == 0, "needs an even last dim, got sizes {}", x.sizes());
  Shape sizes = x.sizes();
  sizes.back() /= 2;
  sizes.insert(sizes.end() - (is_outer ? 1 : 0), 2);
  return reshape(x, sizes);
}

// Neighbours make a pair. The tables are [tokens, head / 2], or [tokens, heads, head / 2].
Values rotary(const Value& query, const Value& key, const Value& cos, const Value& sin) {
  const auto per_pair = [](const Value& table) {
    const Value per_head = table.rank() == 2 ? unsqueeze(table, 1) : table;
    return unsqueeze(per_head, per_head.rank());
  };
  const auto embed = [&](const Value& x) {
    check_heads(x);
    return reshape(rotated(halved(x, false), 4, per_pair(cos), per_pair(sin)), x.sizes());
  };
  return {embed(query), embed(key)};
}

// The two halves make the pairs. The tables are [positions, width], and may cover part of a head.
Values rotary_by_halves(const Value& query, const Value& key, const Value& cos, const Value& sin,
                        const OptionalValue& first) {
  check_heads(query);
  check_heads(key);
  const Value rows =
      positions(first.value_or(query.graph().number(0, DType::Int32)), query.size(1));
  const auto per_pair = [&](const Value& table) {
    check(table.rank() == 2, "a table must have 2 dims, got sizes {}", table.sizes());
    return halved(unsqueeze(call("index_select", table, 0, rows), 1), true);
  };
  const auto embed = [&](const Value& x) {
    const std::int64_t width = cos.size(-1);
    check(width <= x.size(3), "a table of sizes {} is wider than a head of {}", cos.sizes(),
          x.size(3));
    const Value part = narrow(x, 3, 0, width);
    const Value turned =
        reshape(rotated(halved(part, true), 3, per_pair(cos), per_pair(sin)), part.sizes());
    return width == x.size(3) ? turned : cat({turned, narrow(x, 3, width, x.size(3) - width)}, 3);
  };
  return {embed(query), embed(key)};
}

// `x` is [batch, tokens, width], and the table has a cosine and a sine for each pair of a batch.
Value rotary_interleaved(const Value& x, const Value& table) {
  check(x.rank() == 3 && table.numel() == x.size(1) * x.size(2),
        "a table of sizes {} does not fit sizes {}", table.sizes(), x.sizes());
  const Value both = halved(reshape(table, {x.size(1), x.size(2)}), false);
  return reshape(rotated(halved(x, false), 3, narrow(both, 2, 0, 1), narrow(both, 2, 1, 1)),
                 x.sizes());
}

// Writes the tokens at `slots`, which are [tokens] or [batch, tokens]. Gives the cache as it then
// is.
Value store(const Value& cache, const Value& tokens, const Value& slots) {
  check_heads(cache);
  check_heads(tokens);
  check(pick(cache.sizes(), {0, 2, 3}) == pick(tokens.sizes(), {0, 2, 3}) &&
            cache.dtype() == tokens.dtype(),
        "a {} cache of sizes {} cannot take {} of sizes {}", cache.dtype(), cache.sizes(),
        tokens.dtype(), tokens.sizes());
  check(widened(slots.dtype()) == slots.dtype() && is_integer(slots.dtype()),
        "indices must be int32 or int64, got {}", slots.dtype());
  const Value places = unsqueeze(unsqueeze(expand(slots, pick(tokens.sizes(), {0, 1})), 2), 3);
  const Value filled = put_at(cache, Places::along(1, expand(places, tokens.sizes())), tokens);
  cache.graph().write(cache, filled);
  return filled;
}

// The result only stands for the write.
Value update_cache_at(const Value& tokens, const Value& cache, Unused /*first*/,
                      const Value& slots) {
  store(cache, tokens, slots);
  return full(cache.graph(), {1}, 0, tokens.dtype());
}

Value update_cache(const Value& tokens, const Value& cache, const Value& first) {
  check_heads(tokens);
  return update_cache_at(tokens, cache, {}, positions(first, tokens.size(1)));
}

Value by_head(const Value& x) { return transpose(x, 1, 2); }

// Reads only the part of the caches that is filled.
Value attend_causally(const Value& query, const Value& keys, const Value& values,
                      const Value& first, std::optional<double> scale) {
  check_floating(query);
  const Shape heads = pick(keys.sizes(), {0, 2});
  check(keys.dtype() == query.dtype() && values.dtype() == query.dtype(),
        "query, key and value need one dtype, got {}, {} and {}", query.dtype(), keys.dtype(),
        values.dtype());
  check(query.numel() > 0 && values.numel() > 0 && query.size(1) <= keys.size(1) &&
            pick(keys.sizes(), {0, 1, 2}) == pick(values.sizes(), {0, 1, 2}) &&
            pick(keys.sizes(), {0, 3}) == pick(query.sizes(), {0, 3}) &&
            query.size(2) % heads[1] == 0,
        "a query of sizes {} does not fit caches of sizes {} and {}", query.sizes(), keys.sizes(),
        values.sizes());
  const Shape grouped{heads[0], heads[1], query.size(2) / heads[1], query.size(1), query.size(3)};
  const Attention attention{
      reshape(by_head(query), grouped),
      by_head(keys),
      by_head(values),
      {.scale = scale.value_or(1 / std::sqrt(query.size(3))), .causal = true}};
  const Value result =
      attend_in_cache(attention, {expand(position(first), heads)}, {0, 3, 1, 2, 4});
  return by_head(reshape(result, {heads[0], query.size(2), query.size(1), values.size(3)}));
}

// With no mask, the keys past those of the query's own tokens are not seen.
Value attend_at(const Value& query, const Value& keys, const Value& values, const Value& first,
                OptionalValue mask, double dropout, bool causal, std::optional<double> scale) {
  for (const Value& x : {query, keys, values}) check_heads(x);
  check(!(mask && causal), "takes a mask or is_causal, but not both");
  check(dropout == 0, Fault::Unsupported, "has no dropout, got {}", dropout);
  if (causal) return attend_causally(query, keys, values, first, scale);
  if (!mask) {
    const Value start = position(first);
    const Value places = coordinate(query.graph(), {1, keys.size(1)}, 1, start.dtype());
    mask = map(std::less(), places - start, query.graph().number(query.size(1), start.dtype()));
  }
  return by_head(call("scaled_dot_product_attention", by_head(query), by_head(keys),
                      by_head(values), mask, 0.0, false, scale, true));
}

Value store_and_attend(const Value& query, const Value& key, const Value& value,
                       const Value& key_cache, const Value& value_cache, const Value& first,
                       Unused /*seq_len*/, const OptionalValue& mask, double dropout, bool causal,
                       std::optional<double> scale) {
  check_heads(key);
  const Value slots = positions(first, key.size(1));
  const Value keys = store(key_cache, key, slots);
  return attend_at(query, keys, store(value_cache, value, slots), first, mask, dropout, causal,
                   scale);
}

const Family kLlama([](Registry& ops) {
  constexpr std::string_view kTables = "Tensor xq, Tensor xk, Tensor freqs_cos, Tensor freqs_sin";
  ops.define(fmt::format("et_vk::apply_rotary_emb({}) -> (Tensor, Tensor)", kTables), rotary);
  ops.define(
      fmt::format("et_vk::apply_rotary_emb_hf({}, SymInt start_pos) -> (Tensor, Tensor)", kTables),
      rotary_by_halves);
  ops.define("et_vk::apply_rotary_emb_interleaved(Tensor x, Tensor freqs_cis) -> Tensor",
             rotary_interleaved);

  ops.define("llama::update_cache(Tensor value, Tensor(a!) cache, SymInt start_pos) -> Tensor",
             update_cache);
  ops.define(
      "llama::update_cache_with_indices(Tensor value, Tensor(a!) cache, SymInt start_pos, "
      "Tensor indices) -> Tensor",
      update_cache_at);
  const auto schema = [](std::string_view name, std::string_view middle) {
    return fmt::format(
        "llama::{}(Tensor query, Tensor key, Tensor value, {}, Tensor? attn_mask=None, "
        "float drpout_p=0., bool is_causal=False, float? scale=None) -> Tensor",
        name, middle);
  };
  ops.define(schema("custom_sdpa", "SymInt start_pos"), attend_at);
  ops.define(
      schema("sdpa_with_kv_cache",
             "Tensor(a!) key_cache, Tensor(b!) value_cache, SymInt start_pos, SymInt seq_len"),
      store_and_attend);
});

}  // namespace
}  // namespace pumice::ops
