// Checks on data, which do not wait for the GPU.
#pragma once

#include <string>

#include "graph/graph.h"

namespace pumice::graph {

// `x`, broadcast with the bool `condition`. If an element is computed whose condition is false, the
// next synchronisation throws Fault::Runtime. The message must be one of a few fixed texts.
Value require(const Value& x, const Value& condition, const std::string& message);

// An index as an int32 from 0 to size - 1, or else -1, which the next synchronisation raises.
Value checked_index(const Value& index, std::int64_t size, bool wraps);

}  // namespace pumice::graph
