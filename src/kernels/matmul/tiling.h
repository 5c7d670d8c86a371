// How a product is cut into workgroups, and whether a device can run it so.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "gpu/capabilities.h"
#include "kernels/body.h"

namespace pumice::kernels {

// The elements in a chunk, which is what a thread fetches at once.
inline int vector_length(DType dtype) { return kVectorBytes / size_of(dtype); }

// How a factor's chunks lie.
struct Fetch {
  bool along_k = false;          // whether a chunk runs along K, or across it
  bool threads_along_k = false;  // the same for the chunks of neighbouring threads
  bool whole = false;            // whether a chunk is fetched at once, or element by element
};

// All that the choice of a tiling depends on. No size is zero.
struct Problem {
  DType dtype;
  std::int64_t batch = 1;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::array<Fetch, 2> fetches{Fetch{true, true, true}, Fetch{true, true, true}};
};

enum class Algorithm : std::uint8_t {
  Registers,    // factors go through shared memory, and each thread sums a block of results
  Cooperative,  // each subgroup sums a block of results in cooperative matrices
};

struct Tiling {
  Algorithm algorithm;
  // A workgroup's results, and how much of K it takes in a step.
  int m;
  int n;
  int k;
  // Its workers (threads, or subgroups with cooperative matrices) along the same three.
  int workers_m;
  int workers_n;
  int slices;
  // Only with cooperative matrices: the factors that bypass shared memory, how many steps are
  // fetched ahead, and how many are unrolled, which is a multiple of that and at most 4.
  std::array<bool, 2> direct{};
  int ahead = 1;
  int unroll = 1;
  // The workgroups that share each result's K.
  int parts = 1;

  int threads(const gpu::Capabilities& capabilities) const;
  std::int64_t part_depth(std::int64_t depth) const { return round_up(ceil_div(depth, parts), k); }
};

// How a cooperative tiling uses the device.
struct MatrixPlan {
  gpu::MatrixShape shape;
  int buffers;  // of staged factors
  int rounds;   // in which the results leave
};

// Nothing if the device's matrices or its shared memory do not suit the tiling.
std::optional<MatrixPlan> plan_matrices(const Problem& problem, const Tiling& tiling,
                                        const gpu::Capabilities& capabilities);

bool can_run(const Problem& problem, const Tiling& tiling, const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels
