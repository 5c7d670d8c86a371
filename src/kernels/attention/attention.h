// The attention family: softmax(scale * query key^T + mask) value and its gradients, with the
// scores never in memory.
#pragma once

#include <optional>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

struct AttentionOptions {
  double scale;
  bool causal = false;                   // a query sees no key after its own
  double dropout = 0;                    // the chance that a weight is dropped
  std::optional<std::int64_t> window{};  // a causal query sees so many keys, counting its own
  std::optional<double> cap{};           // scores become cap * tanh(score / cap)
};

// The logical dims of each body are below. A group is the heads that share one head of keys.
struct Attention {
  const Body& query;  // [batch..., group, queries, head]
  const Body& key;    // [batch..., keys, head]
  const Body& value;  // [batch..., keys, value]
  AttentionOptions options;
  // The rest may be null.
  const Body* mask;      // [batch..., group, queries, keys]: added, or true where a key is seen
  const Body* seed;      // an int64 that decides the dropout
  const Body* position;  // [batch...]: the keys before the first query's own, in a cache
  const Body* padding;   // [batch...]: the keys at the start that no query sees
  // To decode a single query. The kernel stores its own key and value, [batch..., 1, size], in the
  // arrays that `key` and `value` read.
  const Body* new_key;
  const Body* new_value;
  const Body* counts;  // an int32 zero for each query, which the kernel borrows
};

// The result is [batch..., group, queries, value]. The logsumexp of each query's scores lacks the
// last dim, and may be null.
void plan_attention(Launches& launches, const Attention& attention, const Body& result,
                    const Body* logsumexp);

// What the gradients of the operands need, beside the operands.
struct AttentionGradient {
  const Body& result;     // the result's gradient
  const Body& logsumexp;  // [batch..., group, queries]
  const Body& overlap;    // of the same dims: the product of the result with its gradient
};

void plan_query_gradient(Launches& launches, const Attention& attention,
                         const AttentionGradient& gradient, const Body& query);
void plan_key_gradients(Launches& launches, const Attention& attention,
                        const AttentionGradient& gradient, const Body& key, const Body& value);

}  // namespace pumice::kernels
