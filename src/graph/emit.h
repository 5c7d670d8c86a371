// Hands fused steps to the kernel families' planners.
#pragma once

#include <deque>

#include "graph/fusion.h"
#include "kernels/launch.h"

namespace pumice::graph {

// The first buffers of `launches` become the graph's inputs, and the next its outputs.
void emit(const Graph& graph, const std::deque<Step>& steps, kernels::Launches& launches);

}  // namespace pumice::graph
