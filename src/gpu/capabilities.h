// What a device can do. Planners see nothing else of it, so tests can make one up.
#pragma once

#include <cstdint>
#include <vector>

#include "base/dtype.h"

namespace pumice::gpu {

// A subgroup-wide product of an m x k and a k x n matrix of `operand`, summed in float32.
struct MatrixShape {
  int m;
  int n;
  int k;
  DType operand;
};

// The defaults are the baseline: Vulkan 1.2 with buffer device addresses. Each feature's name is
// also its name in PUMICE_DISABLE.
struct Capabilities {
  bool int64 = false;
  bool int64_atomics = false;  // on buffers; only with int64
  bool float64 = false;
  bool float16 = false;         // float16_t arithmetic, with conversions that round to even
  bool storage8 = false;        // 8-bit loads and stores
  bool storage16 = false;       // 16-bit loads and stores
  bool float_controls = false;  // float32 can be told to keep NaN, infinity and signed zero
  // Shuffles, votes and arithmetic over full subgroups of exactly `subgroup_size`, in which
  // consecutive local indices are consecutive lanes.
  bool subgroups = false;
  std::vector<MatrixShape> cooperative_matrices;  // empty without subgroups or float16
  // Whether 16 x 16 x 16 matrices lie over 32 lanes as gpu/matrix_layout.glsl describes, so that a
  // kernel can set their elements itself.
  bool quad_matrices = false;
  // The largest array that plans read as an image, or 0 where they read none. Its name is `images`.
  std::uint64_t image_bytes = 0;

  int subgroup_size = 32;  // without `subgroups`, only a hint of the SIMD width
  int max_threads = 128;   // in a workgroup
  int shared_bytes = 16384;
  int push_words = 32;  // 32-bit words of push constants
  int cores = 16;       // compute units; a guess where the driver does not say
};

}  // namespace pumice::gpu
