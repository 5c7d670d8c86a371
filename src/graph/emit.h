// Fuses a graph, and hands its steps to the kernel families' planners.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/images.h"
#include "kernels/launch.h"

namespace pumice::graph {

// The first buffers of `launches` become the graph's inputs, and the next its outputs. Returns the
// arrays that they read as images.
std::vector<Image> emit(const Graph& graph, kernels::Launches& launches);

}  // namespace pumice::graph
