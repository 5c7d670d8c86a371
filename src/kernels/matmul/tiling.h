// How a product is cut into workgroups, and the cost model that chooses among the ways.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gpu/capabilities.h"
#include "kernels/body.h"

namespace pumice::kernels {

// The most rows for which the vector kernel is considered.
inline constexpr int kFewRows = 8;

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
  Vector,     // a few rows: factors go straight to the threads that multiply them
  Registers,  // factors go through shared memory, and each thread sums a block of results
};

struct Tiling {
  Algorithm algorithm;
  // A workgroup's results, and how much of K it takes in a step.
  int m;
  int n;
  int k;
  // Its workers, along the same three.
  int workers_m;
  int workers_n;
  int slices;
  // The workgroups that share each result's K.
  int parts = 1;

  int threads(const gpu::Capabilities& capabilities) const;
  std::int64_t part_depth(std::int64_t depth) const { return round_up(ceil_div(depth, parts), k); }
};

// Every tiling that the device can run for a problem.
std::vector<Tiling> candidate_tilings(const Problem& problem,
                                      const gpu::Capabilities& capabilities);

// In clock cycles.
double estimated_time(const Problem& problem, const Tiling& tiling,
                      const gpu::Capabilities& capabilities);

Tiling choose_tiling(const Problem& problem, const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels
