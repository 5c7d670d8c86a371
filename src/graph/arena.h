// Places a plan's temporary buffers in one allocation.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/launch.h"

namespace pumice::graph {

struct Arena {
  std::vector<std::uint64_t> offsets;  // by buffer
  std::uint64_t bytes = 0;
  std::uint64_t peak_live_bytes = 0;
};

// Buffers from `first` on are placed. If `share`, two may overlap when no wave finds both alive.
Arena place_buffers(const kernels::Launches& launches, kernels::BufferId first, bool share);

}  // namespace pumice::graph
