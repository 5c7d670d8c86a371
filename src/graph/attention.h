// Fused attention, whose memory is linear in the lengths.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace pumice::graph {

// softmax(scale * query key^T + mask) value, in float32. A row whose keys are all masked is zero.
//
//   query   [batch..., group, queries, head]    a group's heads share their keys and values
//   key     [batch..., keys, head]
//   value   [batch..., keys, width]
//   mask    [batch..., group, queries, keys]    added, or true where a key is seen
//   result  [batch..., group, queries, width]   with its dims nested in `order`
//
// The first three share a float dtype, and none is empty. If `causal`, query i sees keys 0 to i.
Value attention(const Value& query, const Value& key, const Value& value,
                const std::optional<Value>& mask, double scale, bool causal, const Dims& order);

}  // namespace pumice::graph
