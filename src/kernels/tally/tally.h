// The tally family: combines integers into bins with atomics, which give the same bits in any
// order.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

enum class Tally : std::uint8_t {
  Sum,          // of int32 or int64
  UnsignedMax,  // of int32
};

// Result 0 of the vector `output` starts at zero, and takes in each of `terms` whose int32 key is
// its position. The keys and the terms have the same logical sizes.
void plan_tally(Launches& launches, Tally tally, const Body& keys, const Body& terms,
                const Body& output);

}  // namespace pumice::kernels
