// Some drivers offer cooperative matrices that are slower than plain arithmetic, so both are timed.
#pragma once

#include "gpu/device.h"
#include "graph/graph.h"

namespace pumice::graph {

// The device's capabilities, less its matrices if they lose. The first graph that could use them
// has them timed, and the disk cache keeps the outcome for that GPU and driver.
const gpu::Capabilities& capabilities_for(gpu::Device& device, const Graph& graph);

}  // namespace pumice::graph
