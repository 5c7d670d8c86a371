// The layout pass: convolutions give channels-last images, and other operators keep them so.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// Whether results that depend on this image should be channels-last too. Eager mode would also ask
// about the other operands, and about the stride of a batch of one.
inline bool stays_channels_last(const Value& x) {
  return x.graph().passes().layout && (x.rank() == 4 || x.rank() == 5) && x.sizes()[1] > 1 &&
         x.strides()[1] == 1 && x.numel() > x.sizes()[0] * x.sizes()[1] && !x.layout.is_expanded();
}

}  // namespace pumice::graph
