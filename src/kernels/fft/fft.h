// The FFT family: discrete Fourier transforms that fit in a workgroup's shared memory.
#pragma once

#include <cstdint>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Every device has the shared memory for this length.
inline constexpr std::int64_t kLongestFft = 2048;
// A prime factor of the length costs its size for each element.
inline constexpr std::int64_t kLargestFftFactor = 61;

// A longer line may pass through shared memory in a few equal parts. How many, or 0 if it cannot.
int fft_parts(std::int64_t length);

// Ascending. 0 and 1 have none.
Ints prime_factors(std::int64_t n);

// Transforms a complex64 input along a logical dim. The output may leave out the last frequencies.
// If it has one more instead, the input holds pairs of real numbers, in at most kLongestFft
// elements, and the output is the first half of their spectrum.
void plan_fft(Launches& launches, std::int64_t dim, const Body& input, const Body& output);

}  // namespace pumice::kernels
