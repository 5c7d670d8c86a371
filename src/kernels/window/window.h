// The window family: pooling over one to three spatial dims.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

enum class Pool : std::uint8_t {
  Max,  // the first of the greatest elements, or the last NaN
  Sum,
  Mean,        // of the elements that the window covers
  PaddedMean,  // the same, with the padding that it covers counted as zeros
};

// Along one dim, output i takes `size` taps, `dilation` apart, from i * stride - padding.
struct Window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
  // Adaptive pooling shares this many more elements out among the outputs: each window moves and
  // grows by excess / outputs, and is rounded outwards.
  std::int64_t excess = 0;

  // The windows that divide `input` elements among `output`.
  static Window adaptive(std::int64_t input, std::int64_t output);

  // From the first tap to the last, without the excess.
  std::int64_t extent() const { return (size - 1) * dilation + 1; }
};

using Windows = SmallVector<Window, 3>;

// The bodies' logical dims are the batch, the channels, and one for each window. Result 0 of
// `values` is the pooled value. That of `indices`, which only Pool::Max may have, is the value's
// row-major place in its channel. Either may be null.
void plan_window(Launches& launches, Pool pool, const Windows& windows, const Body& input,
                 const Body* values, const Body* indices);

}  // namespace pumice::kernels
