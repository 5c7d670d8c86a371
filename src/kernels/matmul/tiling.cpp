#include "kernels/matmul/tiling.h"

#include <algorithm>

namespace pumice::kernels {
namespace {

using gpu::Capabilities;

// Lanes can set and take the elements of two matrices at once, which span this much.
constexpr int kQuadRun = 32;
// A thread sums this many terms in a row, if it has the registers to keep totals too.
constexpr int kMostTerms = 256;
constexpr int kMostSumsHeldTwice = 64;
// As many as repeat.glsl can count.
constexpr int kMostRepeats = 16;

// One more chunk in each line spreads the lines over the banks.
void add_slab(Mapping& mapping, int side, int lines, int line_chunks) {
  mapping.slabs[side] = {mapping.buffer_chunks, line_chunks + 1};
  mapping.buffer_chunks += lines * (line_chunks + 1);
}

std::optional<Mapping> map_registers(const Problem& problem, const Tiling& tiling,
                                     int& result_chunks) {
  const int group = vector_length(widened(problem.dtype));
  Mapping mapping{.run = tiling.k / tiling.slices};
  for (int side = 0; side < 2; ++side)
    add_slab(mapping, side, tiling.k, tiling.outer(side) / group);
  // Narrower results hide the error of a long sum, and wider sums have little.
  const int stretch = kMostTerms * tiling.slices;
  if (problem.dtype == DType::Float32 && tiling.part_depth(problem.k) / 2 > stretch) {
    if (tiling.m * tiling.n <= kMostSumsHeldTwice * tiling.workers_m * tiling.workers_n) {
      mapping.stretch = stretch;
    } else if (tiling.parts > 1 || std::ranges::contains(problem.are_patches, true)) {
      return std::nullopt;  // CUDA sums in a row only for matrices whose tiles fill the GPU
    }
  }
  result_chunks = (tiling.slices - 1) * tiling.m * tiling.n / group;
  return mapping;
}

bool suits(const gpu::MatrixShape& shape, const Problem& problem, const Tiling& tiling) {
  return shape.operand == problem.dtype && shape.m % 8 == 0 && shape.n % 8 == 0 &&
         shape.k % 8 == 0 && tiling.m % (tiling.workers_m * shape.m) == 0 &&
         tiling.n % (tiling.workers_n * shape.n) == 0 && tiling.k % (tiling.slices * shape.k) == 0;
}

// All loads that cross the loop's end share one counter, so none can be awaited alone. Without a
// barrier to overlap with, fetching ahead therefore pays only where there is no loop.
void choose_loop(const Problem& problem, const Tiling& tiling, Mapping& mapping) {
  const std::int64_t steps = tiling.part_depth(problem.k) / tiling.k;
  mapping.is_one_loop = steps <= (problem.is_baked && !tiling.is_staged() ? kMostRepeats : 2);
  mapping.unroll = mapping.is_one_loop ? static_cast<int>(steps) : 2;
  if (!tiling.is_staged()) mapping.ahead = mapping.is_one_loop ? 2 : 0;
}

std::optional<Mapping> map_matrices(const Problem& problem, const Tiling& tiling,
                                    const Capabilities& capabilities, int& result_chunks) {
  const bool is_quad = capabilities.quad_matrices;
  const auto shape = std::ranges::find_if(capabilities.cooperative_matrices, [&](const auto& s) {
    return suits(s, problem, tiling) && (!is_quad || (s.m == 16 && s.n == 16 && s.k == 16));
  });
  if (shape == capabilities.cooperative_matrices.end()) return std::nullopt;
  const int rows = tiling.m / tiling.workers_m / shape->m;
  const int columns = tiling.n / tiling.workers_n / shape->n;
  // Narrow subgroups have few registers to hold their sums in.
  if (2 * rows * columns > capabilities.subgroup_size) return std::nullopt;

  Mapping mapping{.run = tiling.k / tiling.slices, .shape = *shape};
  for (int side = 0; side < 2; ++side) {
    const bool along_k = problem.fetches[side].along_k;
    const int outer = tiling.outer(side);
    if (!tiling.direct[side]) {
      add_slab(mapping, side, along_k ? outer : tiling.k, (along_k ? tiling.k : outer) / 8);
    } else if (is_quad && along_k) {
      mapping.run = kQuadRun;
    } else {
      return std::nullopt;
    }
  }

  choose_loop(problem, tiling, mapping);
  mapping.direct_results =
      is_quad && problem.stores_chunks && tiling.slices == 1 && columns % 2 == 0;
  if (mapping.direct_results) {
    mapping.rounds = rows * columns > 8 ? 2 - rows % 2 : 1;
    return mapping;
  }
  result_chunks = tiling.slices * tiling.m * (tiling.n / 4 + 1);
  if (result_chunks * kVectorBytes > capabilities.shared_bytes ||
      tiling.m * tiling.n > 32 * tiling.threads(capabilities)) {
    mapping.rounds = rows;
    result_chunks /= rows;
  }
  return mapping;
}

}  // namespace

int Tiling::threads(const Capabilities& capabilities) const {
  const int lanes = algorithm == Algorithm::Cooperative ? capabilities.subgroup_size : 1;
  return workers_m * workers_n * slices * lanes;
}

std::optional<Mapping> map_tiling(const Problem& problem, const Tiling& tiling,
                                  const Capabilities& capabilities) {
  const int threads = tiling.threads(capabilities);
  if (threads > capabilities.max_threads) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const int chunks = tiling.outer(side) * tiling.k / vector_length(problem.dtype);
    if (!tiling.direct[side] && chunks > kMostRepeats * threads) return std::nullopt;
  }
  int result_chunks = 0;
  std::optional<Mapping> mapping = tiling.algorithm == Algorithm::Registers
                                       ? map_registers(problem, tiling, result_chunks)
                                       : map_matrices(problem, tiling, capabilities, result_chunks);
  const int room = capabilities.shared_bytes / kVectorBytes;
  if (!mapping || std::max(mapping->buffer_chunks, result_chunks) > room) return std::nullopt;
  if (mapping->unroll > 1 && 2 * mapping->buffer_chunks <= room) mapping->buffers = 2;
  mapping->shared_chunks = std::max({mapping->buffers * mapping->buffer_chunks, result_chunks, 1});
  return mapping;
}

}  // namespace pumice::kernels
