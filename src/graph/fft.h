// The FFT primitive.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// The first `kept` frequencies of the discrete Fourier transform of a complex64 value along a
// wrapped dim, of any length but 0.
Value fft(const Value& x, std::int64_t dim, std::int64_t kept);

// The same for a float32 value, with the frequencies up to half its length.
Value real_fft(const Value& x, std::int64_t dim);

// The inverse transform, not divided by the length.
Value inverse_fft(const Value& x, std::int64_t dim);

}  // namespace pumice::graph
