// The tally primitive: combines terms into bins, in one or two passes and with no sort.
//
// Keys are int32. One that is no bin's number is ignored, and an empty bin gets the identity.
#pragma once

#include "graph/builder.h"

namespace pumice::graph {

// How often each number from 0 to bins - 1 occurs, as int32.
Value histogram(const Value& keys, std::int64_t bins);

// Sums of int32, int64 and float32, and extremes of int32 and float32.
bool can_tally(Reduction reduction, DType dtype);

// The terms have the keys' sizes. Floats are summed as 64-bit multiples of a unit that each bin's
// greatest term sets, which no order changes, and which errs less than a float32 running sum may.
Value tally(Reduction reduction, const Value& keys, const Value& terms, std::int64_t bins);

}  // namespace pumice::graph
