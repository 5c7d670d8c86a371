// Fused attention and its gradients, whose memory is linear in the lengths.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "kernels/attention/attention.h"

namespace pumice::graph {

using kernels::AttentionOptions;

// softmax(scale * query key^T + mask) value. A row whose keys are all masked is zero. The first
// three share a float dtype, which results have too, and none is empty.
struct Attention {
  Value query;  // [batch..., group, queries, head]: a group's heads share their keys and values
  Value key;    // [batch..., keys, head]
  Value value;  // [batch..., keys, width]
  AttentionOptions options;
  std::optional<Value> mask{};  // [batch..., group, queries, keys]: added, or true if seen
  std::optional<Value> seed{};  // a 0-d int64 that decides the dropout
};

struct Attended {
  Value result;     // [batch..., group, queries, width]
  Value logsumexp;  // [batch..., group, queries], in float32
};

// The result's dims nest in `order`.
Attended attend(const Attention& attention, const Dims& order);

struct AttentionGradients {
  Value query;
  Value key;
  Value value;
};

// From the gradient of the result. Each one's dims nest as its operand's do.
AttentionGradients attention_gradients(const Attention& attention, const Attended& attended,
                                       const Value& gradient);

// Where causal attention's queries stand in keys and values that are only partly filled. Both are
// integers of sizes [batch...].
struct CachePlace {
  Value position;                // of the first query's own key
  std::optional<Value> padding;  // the keys at the start that no query sees
};

// Reads only the keys up to the last query's own.
Value attend_in_cache(const Attention& attention, const CachePlace& place, const Dims& order);

struct Decoded {
  Value result;
  Value keys;  // new versions of the caches
  Value values;
};

// The same for one query, in one launch that also puts the query's own key and value,
// [batch..., 1, size], in the caches.
Decoded decode(const Attention& attention, const CachePlace& place, const Value& key,
               const Value& value);

// For fusion: whether the node is an attention that can find one sum along each row of this input,
// as a norm of the query or of the new key needs.
bool sums_head(const Node& node, std::size_t input);

// For fusion: whether the node is an attention that reads this map of an input as quickly as it
// would read the map's result.
bool reads_through(const Node& node, std::size_t input, const Node& map);

}  // namespace pumice::graph
