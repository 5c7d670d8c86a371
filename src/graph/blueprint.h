// All of a plan that needs no device: its launches, and where its temporaries lie.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/arena.h"
#include "graph/images.h"

namespace pumice::graph {

struct Blueprint {
  std::vector<kernels::Launch> launches;
  std::vector<std::uint64_t> buffer_bytes;  // the graph's inputs, its outputs, then temporaries
  kernels::BufferId first_temporary;
  Arena arena;
  std::vector<Image> images;
};

// The capabilities must outlive it.
Blueprint draw_up(const Graph& graph, const gpu::Capabilities& capabilities,
                  kernels::Tuner* tuner = nullptr);

}  // namespace pumice::graph
