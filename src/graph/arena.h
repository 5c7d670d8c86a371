// Places a plan's temporary buffers in one allocation.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/launch.h"

namespace pumice::graph {

struct Arena {
  std::vector<std::uint64_t> offsets;  // by buffer
  std::uint64_t bytes = 0;
};

// Buffers from `first` on share memory when no launch finds both alive.
Arena place_buffers(const kernels::Launches& launches, kernels::BufferId first);

}  // namespace pumice::graph
