// Scaled dot-product attention.
#include "graph/attention.h"

#include <cmath>
#include <numeric>

#include "ops/registry.h"

namespace pumice::ops {
namespace {

void check_operands(const Value& query, const Value& key, const Value& value,
                    const std::optional<Value>& mask) {
  const DType dtype = query.dtype();
  check(is_floating(dtype) && key.dtype() == dtype && value.dtype() == dtype,
        "query, key and value need one floating dtype, got {}, {} and {}", dtype, key.dtype(),
        value.dtype());
  check(query.rank() >= 2 && key.rank() >= 2 && value.rank() >= 2,
        "query, key and value need at least 2 dims, got sizes {}, {} and {}", query.sizes(),
        key.sizes(), value.sizes());
  check(query.size(-1) == key.size(-1), "the head sizes of query and key differ: {} and {}",
        query.sizes(), key.sizes());
  check(key.size(-2) == value.size(-2), "the lengths of key and value differ: {} and {}",
        key.sizes(), value.sizes());
  if (!mask) return;
  check(mask->dtype() == DType::Bool || mask->dtype() == DType::Float32 || mask->dtype() == dtype,
        "the mask must be bool, float32 or {} as the query is, got {}", dtype, mask->dtype());
}

std::int64_t heads_of(const Value& x) { return x.rank() > 2 ? x.size(-3) : 1; }

Shape joined(Shape sizes, const Shape& more) {
  sizes.insert(sizes.end(), more.begin(), more.end());
  return sizes;
}

Shape leading(const Shape& sizes, int dropped) {
  return {sizes.begin(), sizes.end() - std::min<std::int64_t>(dropped, std::ssize(sizes))};
}

// The dims before the last two, broadcast. With `grouped`, heads need only divide the query's.
Shape batch_sizes(const Value& query, const Value& key, const Value& value, bool grouped) {
  Shape batch = leading(query.sizes(), 2);
  for (const Value& x : {key, value}) {
    Shape sizes = leading(x.sizes(), 2);
    if (grouped && heads_of(x) != heads_of(query)) {
      check(heads_of(x) > 0 && heads_of(query) % heads_of(x) == 0,
            "the heads of key and value must divide the query's {}, got {}", heads_of(query),
            heads_of(x));
      if (!sizes.empty()) sizes.back() = 1;
    }
    batch = broadcast_shapes(batch, sizes);
  }
  return batch;
}

// [outer..., heads, length, size], with each of the value's own heads repeated to make so many.
Value with_heads(Value x, const Shape& outer, std::int64_t heads) {
  const std::int64_t own = heads_of(x);
  const Shape matrix{x.size(-2), x.size(-1)};
  x = unsqueeze(x, x.rank() - 2);
  return reshape(expand(x, joined(joined(outer, {own, heads / own}), matrix)),
                 joined(joined(outer, {heads}), matrix));
}

// How the grouped result's dims nest. PyTorch's fused kernels take four dims and follow the query,
// so that putting the heads side by side again is a view. Other results are contiguous.
Dims result_order(const Value& query, const Shape& sizes) {
  if (sizes.size() != 4 || query.rank() != 4 || query.strides()[3] != 1) {
    return all_dims(std::max<std::int64_t>(std::ssize(sizes), 3) + 1);
  }
  Dims order;
  for (const std::int64_t dim : copy(query).layout.order()) {
    if (dim == 1) order.push_back(1);
    order.push_back(dim == 0 ? 0 : dim + 1);
  }
  return order;
}

Value scaled_dot_product_attention(Value query, Value key, const Value& value,
                                   std::optional<Value> mask, double dropout, bool causal,
                                   std::optional<double> scale, bool grouped) {
  check_operands(query, key, value, mask);
  check(dropout == 0, Fault::Unsupported, "attention has no kernel with dropout, got {}", dropout);
  Graph& graph = query.graph();
  const DType dtype = query.dtype();
  const Shape batch = batch_sizes(query, key, value, grouped);
  const std::int64_t queries = query.size(-2);
  const std::int64_t keys = key.size(-2);
  const Shape sizes = joined(batch, {queries, value.size(-1)});
  if (mask) mask = expand(*mask, joined(batch, {queries, keys}));
  if (numel(sizes) == 0 || keys == 0) return contiguous(full(graph, sizes, 0, dtype));
  if (query.size(-1) == 0) {
    query = full(graph, {queries, 1}, 0, dtype);
    key = full(graph, {keys, 1}, 0, dtype);
  }

  const Shape outer = leading(batch, 1);
  const std::int64_t heads = batch.empty() ? 1 : batch.back();
  const std::int64_t key_heads = std::lcm(heads_of(key), heads_of(value));
  const auto in_groups = [&](const Value& x) {
    return reshape(expand(x, joined(batch, {queries, x.size(-1)})),
                   joined(outer, {key_heads, heads / key_heads, queries, x.size(-1)}));
  };
  if (mask) mask = in_groups(*mask);
  const Value result = attention(
      in_groups(query), with_heads(key, outer, key_heads), with_heads(value, outer, key_heads),
      mask, scale.value_or(1 / std::sqrt(query.size(-1))), causal, result_order(query, sizes));
  return reshape(cast(result, dtype), sizes);
}

// The results after the first serve a backward pass, which this operator does not have.
Values fused_attention(const Value& query, const Value& key, const Value& value,
                       const std::optional<Value>& bias, double dropout, bool causal,
                       Unused /*return_debug_mask*/, std::optional<double> scale) {
  constexpr int kResults = 9;
  Values results(kResults);
  const bool grouped = heads_of(query) > 1;
  results[0] =
      scaled_dot_product_attention(query, key, value, bias, dropout, causal, scale, grouped);
  return results;
}

const Family kAttention([](Registry& ops) {
  ops.define(
      "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, "
      "bool enable_gqa=False) -> Tensor",
      scaled_dot_product_attention);
  ops.define(
      "_scaled_dot_product_fused_attention_overrideable(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_bias=None, float dropout_p=0., bool is_causal=False, "
      "bool return_debug_mask=False, *, float? scale=None) -> (Tensor output, Tensor logsumexp, "
      "Tensor cum_seq_q, Tensor cum_seq_k, SymInt max_q, SymInt max_k, Tensor philox_seed, "
      "Tensor philox_offset, Tensor debug_attn_mask)",
      fused_attention);
});

}  // namespace
}  // namespace pumice::ops
