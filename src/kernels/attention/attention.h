// The attention family: softmax(scale * query key^T + mask) value, with the scores never in memory.
#pragma once

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// The logical dims of each body are below. A group is the heads that share one head of keys.
struct Attention {
  const Body& query;   // [batch..., group, queries, head]
  const Body& key;     // [batch..., keys, head]
  const Body& value;   // [batch..., keys, value]
  const Body* mask;    // [batch..., group, queries, keys]: added, or true where a key is seen
  const Body& result;  // [batch..., group, queries, value]
  double scale;
  bool causal;  // whether query i sees only keys 0 to i
};

void plan_attention(Launches& launches, const Attention& attention);

}  // namespace pumice::kernels
