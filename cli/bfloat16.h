// NumPy has no bfloat16, so files hold it as float32.
#pragma once

#include "formats/host_tensor.h"

namespace pumice::cli {

// Rounds to nearest, and ties to even, as PyTorch does.
formats::HostArray to_bfloat16(const formats::HostArray& float32);
formats::HostArray to_float32(const formats::HostArray& bfloat16);

}  // namespace pumice::cli
