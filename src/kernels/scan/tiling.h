// How a scan is divided among workgroups and threads.
//
// A scan sees an array as [outer, length, inner]: `outer` matrices, each scanned down its columns.
// A workgroup walks down a group of columns a tile at a time. If that leaves too few workgroups,
// the length is cut into chunks: one pass totals each chunk, and another resumes from the totals.
// If those are too many for a workgroup to gather, they are scanned in between.
#pragma once

#include <cstdint>

#include "gpu/capabilities.h"

namespace pumice::kernels {

// The most totals of chunks that one thread gathers.
inline constexpr int kGatheredTotals = 8;

struct ScanShape {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
  int vector_width;   // elements in the widest load or store
  int partial_bytes;  // of a running total in a shader
  bool of_pairs;      // whether the elements are scaled products, which cannot be staged

  std::int64_t count() const { return outer * length * inner; }
};

struct ScanTiling {
  // Each is the .glsl file of its name.
  enum class Kernel : std::uint8_t { Flat, Staged, Direct, Strips };

  Kernel kernel;
  int threads;
  int width;  // of a load or store
  // Threads stand `depth` deep and `breadth` across, and each takes `run` rows of a tile.
  int run;
  std::int64_t breadth;
  std::int64_t depth;
  int alignment = 1;          // a stretch starts at a multiple of this many elements
  std::int64_t matrices = 1;  // one below another in a group
  std::int64_t groups = 1;
  std::int64_t chunks = 1;      // for each group
  std::int64_t chunk_rows = 0;  // a whole number of tiles
  bool passes_down = true;      // whether threads hand their totals to those below them

  std::int64_t tile_rows() const { return depth * run; }
  bool gathers() const { return chunks - 1 <= depth * kGatheredTotals; }
};

ScanTiling tile_scan(const ScanShape& shape, const gpu::Capabilities& capabilities);

}  // namespace pumice::kernels
