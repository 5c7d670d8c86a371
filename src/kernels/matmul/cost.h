// The cost model of a product.
#pragma once

#include "kernels/matmul/tiling.h"

namespace pumice::kernels {

// In clock cycles, less what is the same for every tiling. It only has to rank them.
double estimated_time(const Problem& problem, const Tiling& tiling,
                      const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels
