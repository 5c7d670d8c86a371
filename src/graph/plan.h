// A graph made ready to run on one device: a list of launches and one arena.
#pragma once

#include <span>
#include <vector>

#include "gpu/device.h"
#include "graph/arena.h"
#include "graph/graph.h"

namespace pumice::graph {

class Plan {
 public:
  // Compiles the shaders that the device does not have yet.
  Plan(gpu::Device& device, const Graph& graph);

  // Queues the launches. `buffers` are the graph's inputs and then its outputs.
  void run(std::span<const gpu::Span> buffers, std::span<const Scalar> parameters) const;

 private:
  gpu::Device& device_;
  std::vector<kernels::Launch> launches_;
  std::vector<const gpu::Pipeline*> pipelines_;
  Arena arena_;
  std::vector<Graph::RangeCheck> range_checks_;
};

}  // namespace pumice::graph
