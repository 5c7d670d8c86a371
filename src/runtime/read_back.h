// Brings a number that the GPU computed to the host, for a lowering that asked for it.
#pragma once

#include "gpu/device.h"
#include "graph/graph.h"

namespace pumice::runtime {

// The 0-d value in a dtype that `read_back` takes.
graph::Value to_read_back(const graph::Value& question);

// Waits for the GPU.
Scalar read_back(gpu::Device& device, gpu::Buffer& buffer, DType dtype);

}  // namespace pumice::runtime
