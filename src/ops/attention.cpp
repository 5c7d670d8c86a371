// Scaled dot-product attention, and its gradient.
#include "graph/attention.h"

#include <cmath>
#include <numeric>

#include "graph/random.h"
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

// The operands, broadcast and with the query's heads in groups. None is empty.
Attention in_groups(const Value& query, const Value& key, const Value& value,
                    const std::optional<Value>& mask, const Shape& batch,
                    const AttentionOptions& options) {
  const std::int64_t queries = query.size(-2);
  const Shape outer = leading(batch, 1);
  const std::int64_t heads = batch.empty() ? 1 : batch.back();
  const std::int64_t key_heads = std::lcm(heads_of(key), heads_of(value));
  const auto grouped = [&](const Value& x, std::int64_t size) {
    return reshape(expand(x, joined(batch, {queries, size})),
                   joined(outer, {key_heads, heads / key_heads, queries, size}));
  };
  return {grouped(query, query.size(-1)), with_heads(key, outer, key_heads),
          with_heads(value, outer, key_heads), options,
          mask ? std::optional(grouped(*mask, key.size(-2))) : std::nullopt};
}

AttentionOptions options_of(const Value& query, double dropout, bool causal,
                            std::optional<double> scale) {
  check(dropout >= 0 && dropout <= 1, "dropout must be from 0 to 1, got {}", dropout);
  return {scale.value_or(1 / std::sqrt(query.size(-1))), causal, dropout};
}

Value zeros(const Value& like, const Shape& sizes) {
  return contiguous(full(like.graph(), sizes, 0, like.dtype()));
}

struct Forward {
  Value result;
  Value logsumexp;
  Value seed{};  // undefined without dropout
};

Forward forward(Value query, Value key, const Value& value, std::optional<Value> mask,
                double dropout, bool causal, std::optional<double> scale, bool grouped) {
  check_operands(query, key, value, mask);
  const Shape batch = batch_sizes(query, key, value, grouped);
  const Shape rows = joined(batch, {query.size(-2)});
  const Shape sizes = joined(rows, {value.size(-1)});
  if (mask) mask = expand(*mask, joined(rows, {key.size(-2)}));
  if (query.size(-1) == 0) {
    query = full(query.graph(), {query.size(-2), 1}, 0, query.dtype());
    key = full(query.graph(), {key.size(-2), 1}, 0, query.dtype());
  }
  const AttentionOptions options = options_of(query, dropout, causal, scale);
  if (numel(sizes) == 0 || key.size(-2) == 0) {
    return {zeros(query, sizes), zeros(widen(query), rows)};
  }
  Attention attention = in_groups(query, key, value, mask, batch, options);
  if (dropout > 0) attention.seed = random_bits(next_key(query.graph()), {});
  const Attended attended = attend(attention, result_order(query, sizes));
  return {reshape(attended.result, sizes), reshape(attended.logsumexp, rows),
          attention.seed.value_or(Value{})};
}

Value scaled_dot_product_attention(const Value& query, const Value& key, const Value& value,
                                   const std::optional<Value>& mask, double dropout, bool causal,
                                   std::optional<double> scale, bool grouped) {
  return forward(query, key, value, mask, dropout, causal, scale, grouped).result;
}

// The results that stay undefined serve other devices' backward passes.
Values fused_attention(const Value& query, const Value& key, const Value& value,
                       const std::optional<Value>& bias, double dropout, bool causal,
                       Unused /*return_debug_mask*/, std::optional<double> scale) {
  const auto [result, logsumexp, seed] =
      forward(query, key, value, bias, dropout, causal, scale, heads_of(query) > 1);
  return {result, logsumexp, {}, {}, {}, {}, seed, {}, {}};
}

// Only heads of the query may outnumber those of the key and value: nothing is broadcast.
void check_gradient(const Value& gradient, const Value& query, const Value& key, const Value& value,
                    const Value& result, const Value& logsumexp) {
  const Shape rows = leading(query.sizes(), 1);
  check(leading(key.sizes(), 1) == leading(value.sizes(), 1) && key.rank() == query.rank() &&
            batch_sizes(query, key, value, true) == leading(query.sizes(), 2) &&
            leading(key.sizes(), 3) == leading(query.sizes(), 3),
        "cannot broadcast a query, key and value of sizes {}, {} and {}", query.sizes(),
        key.sizes(), value.sizes());
  for (const Value& x : {gradient, result}) {
    check(x.sizes() == joined(rows, {value.size(-1)}) && x.dtype() == query.dtype(),
          "the result and its gradient must be {} of sizes {}, got {} of sizes {}", query.dtype(),
          joined(rows, {value.size(-1)}), x.dtype(), x.sizes());
  }
  check(logsumexp.sizes() == rows && logsumexp.dtype() == DType::Float32,
        "logsumexp must be float32 of sizes {}, got {} of sizes {}", rows, logsumexp.dtype(),
        logsumexp.sizes());
}

Values fused_attention_backward(const Value& gradient, const Value& query, const Value& key,
                                const Value& value, const std::optional<Value>& bias,
                                const Ints& wanted, const Value& result, const Value& logsumexp,
                                Unused, Unused, Unused, Unused, double dropout, bool causal,
                                const std::optional<Value>& seed, Unused,
                                std::optional<double> scale) {
  check_operands(query, key, value, bias);
  check_gradient(gradient, query, key, value, result, logsumexp);
  check(wanted.size() == 4 && wanted[3] == 0, "has no gradient for the mask");
  check(query.numel() > 0 && value.numel() > 0, "has no gradient for empty operands");
  Attention attention = in_groups(query, key, value, bias, leading(query.sizes(), 2),
                                  options_of(query, dropout, causal, scale));
  if (dropout > 0) {
    check(seed && seed->dtype() == DType::Int64 && seed->numel() == 1,
          "dropout needs the seed that the forward pass gave");
    attention.seed = reshape(*seed, {});
  }
  const Shape rows = leading(attention.query.sizes(), 1);
  const Shape sizes = joined(rows, {value.size(-1)});
  const AttentionGradients all = attention_gradients(
      attention, {reshape(result, sizes), reshape(logsumexp, rows)}, reshape(gradient, sizes));
  const auto shaped = [&](int i, const Value& x, const Value& operand) {
    return wanted[i] != 0 ? reshape(x, operand.sizes()) : Value{};
  };
  return {shaped(0, all.query, query), shaped(1, all.key, key), shaped(2, all.value, value), {}};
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
  ops.define(
      "_scaled_dot_product_fused_attention_overrideable_backward(Tensor grad_out, Tensor query, "
      "Tensor key, Tensor value, Tensor attn_bias, bool[4] grad_input_mask, Tensor out, "
      "Tensor logsumexp, Tensor cum_seq_q, Tensor cum_seq_k, SymInt max_q, SymInt max_k, "
      "float dropout_p, bool is_causal, Tensor philox_seed, Tensor philox_offset, *, "
      "float? scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor grad_value, "
      "Tensor grad_attn_bias)",
      fused_attention_backward);
});

}  // namespace
}  // namespace pumice::ops
