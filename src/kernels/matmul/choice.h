// The tilings worth trying for a product, and the choice among them.
#pragma once

#include <vector>

#include "kernels/matmul/tiling.h"

namespace pumice::kernels {

// Never empty. The device can run each.
std::vector<Tiling> candidate_tilings(const Problem& problem,
                                      const gpu::Capabilities& capabilities);

// The one that the cost model likes best.
Tiling choose_tiling(const Problem& problem, const gpu::Capabilities& capabilities);

// The candidates worth timing, from that choice on, and a key for the tuner.
std::vector<Tiling> likeliest_tilings(const Problem& problem,
                                      const gpu::Capabilities& capabilities);
std::uint64_t digest(const Problem& problem, const std::vector<Tiling>& tilings);

}  // namespace pumice::kernels
