// The windows of the pooling operators, with PyTorch's checks.
#pragma once

#include "graph/window.h"
#include "ops/registry.h"

namespace pumice::ops {

struct PoolGeometry {
  Windows windows;
  Shape sizes;  // of the result's spatial dims
};

// Each takes [batch, channels, spatial...], in which the batch is optional.
PoolGeometry sliding_windows(const Value& self, std::int64_t spatial, Ints size, Ints stride,
                             Ints padding, Ints dilation, bool ceil_mode);
PoolGeometry adaptive_windows(const Value& self, std::int64_t spatial, const Ints& sizes,
                              Fault if_empty = Fault::Runtime);

}  // namespace pumice::ops
