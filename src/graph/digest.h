// Digests of what nodes compute, which are equal from one graph to the next.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace pumice::graph {

// Its inputs must have theirs.
std::uint64_t digest(const Node& node);

}  // namespace pumice::graph
