// Values for an input that has no file.
#pragma once

#include <random>

#include "formats/host_tensor.h"
#include "formats/interface.h"

namespace pumice::cli {

// Floats are uniform in [-1, 1). Integers are 0, the one index that every dim has. But a bool, and
// any input with "mask" in its name, is all ones, so that nothing is masked out.
formats::HostArray make_up(const formats::Port& port, const Shape& sizes, std::mt19937& random);

// An array that repeats one value.
formats::HostArray filled(DType dtype, const Shape& sizes, Scalar value);

}  // namespace pumice::cli
