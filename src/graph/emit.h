// Fuses a graph, and hands its steps to the kernel families' planners.
#pragma once

#include "graph/graph.h"
#include "kernels/launch.h"

namespace pumice::graph {

// The first buffers of `launches` become the graph's inputs, and the next its outputs.
void emit(const Graph& graph, kernels::Launches& launches);

}  // namespace pumice::graph
