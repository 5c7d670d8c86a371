// How a matvec is shared among threads.
#pragma once

#include <cstdint>

#include "gpu/capabilities.h"

namespace pumice::kernels::matvec {

// All that a tiling depends on. No size is zero.
struct Problem {
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n;
  std::int64_t k;
  int matrices = 1;
  int sum_bytes = 4;
  bool computes_rows = false;  // whether they are more than a load
  bool is_quantized = false;
  int row_bytes = 2;    // of an element
  bool along_k = true;  // whether a load of the matrix runs along K, or across it
  int width = 8;        // the elements in such a load

  bool has_nibbles() const { return is_quantized && width == 32; }
};

// A thread multiplies blocks of the matrix, `depth` by `columns`, with `rows` rows. A team is
// `slices` threads that share the same columns, and a step is `blocks` blocks for each of them.
struct Tiling {
  int threads;
  int slices;
  int rows;
  int columns;
  int depth;
  int blocks;
  int parts = 1;           // the workgroups that share each result's K
  bool is_staged = false;  // whether the rows go through shared memory, as computed ones must
  bool in_halves = false;  // whether they are then multiplied as halves.glsl does

  int teams() const { return threads / slices; }
  int step() const { return slices * blocks * depth; }
  std::int64_t row_tiles(const Problem& problem) const;
  std::int64_t column_tiles(const Problem& problem) const;
  std::int64_t workgroups(const Problem& problem) const;
  std::int64_t part_depth(const Problem& problem) const;
  // How many of a team's threads add their sums by shuffles.
  int joined(const Problem& problem, const gpu::Capabilities& capabilities) const;
  // The elements of a staged row that a thread fetches at once, and how often it does.
  int staged_width(const Problem& problem) const;
  std::int64_t staged_fetches(const Problem& problem) const;
  std::int64_t shared_bytes(const Problem& problem, const gpu::Capabilities& capabilities) const;
};

Tiling choose_tiling(const Problem& problem, const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels::matvec
