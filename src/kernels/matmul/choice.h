// The tilings worth trying for a product, and the cost model that chooses among them.
#pragma once

#include <vector>

#include "kernels/matmul/tiling.h"

namespace pumice::kernels {

// Never empty. The device can run each.
std::vector<Tiling> candidate_tilings(const Problem& problem,
                                      const gpu::Capabilities& capabilities);

// In clock cycles. It only has to rank the candidates.
double estimated_time(const Problem& problem, const Tiling& tiling,
                      const gpu::Capabilities& capabilities);

Tiling choose_tiling(const Problem& problem, const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels
