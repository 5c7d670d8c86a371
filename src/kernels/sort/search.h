// Binary searches in sorted rows.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Which end of a run of equal elements a search finds.
enum class Side : std::uint8_t { Left, Right };

// Result 0 of `output` is the int32 place for each of `wanted` in its row of `sorted`. All three
// have `rank` logical dims, and differ only in the size of the last.
void plan_search(Launches& launches, Side side, std::int64_t rank, const Body& sorted,
                 const Body& wanted, const Body& output);

}  // namespace pumice::kernels
