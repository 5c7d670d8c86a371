// The segment family: reductions over stretches of a dim whose bounds are data.
//
// Earlier launches total aligned chunks that lie within one segment, then chunks of those, and so
// on. A segment is a few elements and totals from each level, so no thread's share of a long one is
// large, and the order of the terms is fixed.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"
#include "kernels/rows/rows.h"

namespace pumice::kernels {

struct Segments {
  Reduction reduction;  // that gives a value, and not an index
  std::int64_t dim;
  std::int64_t rank;
};

// Element s of `output` along the dim combines `values` from starts[s] up to ends[s], which must be
// in range. The sorted int32 `keys` must be equal all through each segment. `starts`, `ends` and
// `keys` have only the dims up to that one.
void plan_segments(Launches& launches, const Segments& segments, const Body& values,
                   const Body& keys, const Body& starts, const Body& ends, const Body& output);

}  // namespace pumice::kernels
