// The sort family: stable sorts along one dim, whole or only as far as the first few elements.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// NaN is the greatest value, and the two zeros are equal.
struct Sort {
  std::int64_t dim;
  std::int64_t count;  // of elements to give, from 1 to the dim's size
  bool descending = false;
  // If not 0, the values are int32 from 0 to below 2^key_bits, which are quicker to sort.
  int key_bits = 0;
};

// Result 0 of `values` is values[0] of `input` in order, and that of `positions` is where each lay
// along the dim. The three have `rank` logical dims. An output with no stores is left out.
void plan_sort(Launches& launches, const Sort& sort, std::int64_t rank, const Body& input,
               const Body& values, const Body& positions);

}  // namespace pumice::kernels
