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

  // Whether a chunk is one load.
  bool is_packed() const { return whole && along_k == threads_along_k; }
};

// All that the choice of a tiling depends on. No size is zero.
struct Problem {
  DType dtype;
  std::int64_t batch = 1;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::array<Fetch, 2> fetches{Fetch{true, true, true}, Fetch{true, true, true}};
  bool stores_chunks = true;  // whether each eight results of a row are stored at once
  bool is_baked = false;      // whether its shader may serve these sizes alone
  bool is_quantized = false;  // the second factor
  std::array<bool, 2> are_patches{};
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
  // Only with cooperative matrices: the factors that bypass shared memory.
  std::array<bool, 2> direct{};
  // The workgroups that share each result's K.
  int parts = 1;

  bool is_staged() const { return !direct[0] || !direct[1]; }
  std::int64_t tiles(const Problem& problem) const {
    return problem.batch * ceil_div(problem.m, m) * ceil_div(problem.n, n);
  }
  int outer(int side) const { return side == 0 ? m : n; }
  int threads(const gpu::Capabilities& capabilities) const;
  std::int64_t part_depth(std::int64_t depth) const { return round_up(ceil_div(depth, parts), k); }
};

// How a tiling uses the device. Shared memory is counted in chunks.
struct Mapping {
  // A step of a staged factor.
  struct Slab {
    int start = 0;
    int line = 0;
  };

  int run;  // how much of K a worker multiplies at once
  std::array<Slab, 2> slabs{};
  int buffer_chunks = 0;  // of both slabs
  int buffers = 1;
  int shared_chunks = 1;
  int stretch = 0;  // only with registers: how much of K they sum at a time, or 0 for all
  // Only with cooperative matrices.
  gpu::MatrixShape shape{};
  int ahead = 1;   // how many steps are fetched before their use
  int unroll = 1;  // steps in the loop
  bool is_one_loop = false;
  bool direct_results = false;  // whether they bypass shared memory
  int rounds = 1;               // in which the results leave
};

// Nothing if the device cannot run the tiling.
std::optional<Mapping> map_tiling(const Problem& problem, const Tiling& tiling,
                                  const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels
