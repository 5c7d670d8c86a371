// The scan family: running sums, products and extremes along one dim.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Max and Min keep NaN. LogSumExp is for float32 alone.
enum class Scan : std::uint8_t { Sum, Product, Max, Min, LogSumExp };

// Result 0 of `output` combines values[0] of `input` up to and including the same place along
// logical dim `dim`. The two have the same logical sizes, and may lie in the same memory.
void plan_scan(Launches& launches, Scan scan, std::int64_t dim, const Body& input,
               const Body& output);

}  // namespace pumice::kernels
