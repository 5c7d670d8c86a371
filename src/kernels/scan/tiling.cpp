#include "kernels/scan/tiling.h"

#include <algorithm>

#include "base/shape.h"

namespace pumice::kernels {
namespace {

using Kernel = ScanTiling::Kernel;

// Elements that fill whole cache lines in any dtype of two bytes or more.
constexpr int kLine = 64;
// Walking this many tiles takes about as long as the further dispatches that chunks need.
constexpr std::int64_t kFewTiles = 4;
// Some drivers end a long loop early.
constexpr std::int64_t kMostTiles = 1024;

// For each core: the fewest threads with which one pass beats two, the threads that hide the
// latency of memory, and the chunks that keep every core busy to the end.
constexpr std::int64_t kLeastThreads = 256;
constexpr std::int64_t kEnoughThreads = 1024;
constexpr std::int64_t kEnoughChunks = 64;
// From this many columns on, neighbouring threads read whole cache lines without staging.
constexpr std::int64_t kWideMatrix = 32;
// From this many columns on, aligned stores repay the threads that a strip leaves idle.
constexpr std::int64_t kStripMatrix = 128;
// An array this small stays in the cache, where part of a line costs no more than its share.
constexpr std::int64_t kCachedElements = 1 << 18;

// Cuts the `rows` of each group into chunks, if groups are too few or too long.
ScanTiling chunked(ScanTiling tiling, std::int64_t rows, int cores) {
  const std::int64_t tiles = ceil_div(rows, tiling.tile_rows());
  const bool fills_device = tiling.groups * tiling.threads >= kLeastThreads * cores;
  std::int64_t chunk_tiles = tiles;
  if (tiles > (fills_device ? kMostTiles : kFewTiles)) {
    const std::int64_t chunks = std::max<std::int64_t>(kEnoughChunks * cores / tiling.groups, 2);
    chunk_tiles = std::min(ceil_div(tiles, chunks), kMostTiles);
  }
  tiling.chunks = ceil_div(tiles, chunk_tiles);
  tiling.chunk_rows = chunk_tiles * tiling.tile_rows();
  return tiling;
}

ScanTiling flat(const ScanShape& shape, const gpu::Capabilities& capabilities) {
  const int lanes = capabilities.subgroup_size;
  const int threads = std::min({128, 8 * lanes, capabilities.max_threads});
  const int width = std::min(shape.vector_width, 8);
  ScanTiling tiling{
      Kernel::Flat, threads, width, 4 * width, 1, threads, std::min(kLine, lanes * width)};

  // Very long rows take larger tiles, as far as registers allow, to keep chunks to one tile.
  const bool is_long = shape.outer * threads < kLeastThreads * capabilities.cores &&
                       shape.count() > kEnoughChunks * capabilities.cores * tiling.tile_rows();
  if (is_long && width >= 4 && shape.partial_bytes == 4) tiling.run *= 2;

  // A tile that starts before its first row has that much less room.
  const auto slack = [&](std::int64_t rows) {
    return shape.outer == 1 || rows % tiling.alignment == 0 ? 0 : tiling.alignment - 1;
  };
  const std::int64_t room =
      tiling.tile_rows() - slack(tiling.tile_rows() / shape.length * shape.length);
  tiling.matrices = std::max<std::int64_t>(room / shape.length, 1);
  tiling.groups = ceil_div(shape.outer, tiling.matrices);
  const std::int64_t rows = tiling.matrices * shape.length;
  return chunked(tiling, rows + slack(rows), capabilities.cores);
}

ScanTiling staged(const ScanShape& shape, const gpu::Capabilities& capabilities) {
  const int threads = std::min(128, capabilities.max_threads);
  // An odd run spreads threads over the banks, and the spare slot lets a tile start anywhere.
  const int slots = shape.partial_bytes > 4 ? 8 : 16;
  ScanTiling tiling{Kernel::Staged, threads,     std::min(shape.vector_width, 8),
                    slots - 1,      shape.inner, threads / shape.inner,
                    kLine};
  tiling.matrices = std::max<std::int64_t>(tiling.tile_rows() / shape.length, 1);
  tiling.groups = ceil_div(shape.outer, tiling.matrices);
  return chunked(tiling, tiling.matrices * shape.length, capabilities.cores);
}

ScanTiling direct(const ScanShape& shape, const gpu::Capabilities& capabilities) {
  const int widest = std::min(shape.vector_width, 4);
  const int width = shape.inner % widest == 0 ? widest : 1;
  int threads = std::min(256, capabilities.max_threads);
  while (2 * threads * width * shape.partial_bytes > capabilities.shared_bytes) threads /= 2;
  const int run = width == 1 ? 16 : 8;
  const std::int64_t vectors = shape.outer * shape.inner / width;

  // Threads stand deep only as far as columns are too few, and still read whole cache lines
  // of a large array.
  const std::int64_t least_columns = shape.count() > kCachedElements ? 8 * shape.vector_width : 8;
  const std::int64_t least_breadth = std::min(least_columns / width, vectors);
  std::int64_t depth = 1;
  while (vectors * depth < kEnoughThreads * capabilities.cores && depth * run < shape.length &&
         threads / (2 * depth) >= least_breadth) {
    depth *= 2;
  }
  ScanTiling tiling{Kernel::Direct, threads, width, run, threads / depth, depth};
  // A small array gains nothing from a shader of its own.
  tiling.passes_down = depth > 1 || shape.count() <= kCachedElements;
  tiling.groups = ceil_div(vectors, tiling.breadth);
  return chunked(tiling, shape.length, capabilities.cores);
}

ScanTiling strips(const ScanShape& shape, const gpu::Capabilities& capabilities) {
  // Spare threads let a row start anywhere past an aligned base.
  constexpr int kAlignment = 8;
  const std::int64_t across =
      ceil_div(shape.inner, std::min(256, capabilities.max_threads / 32 * 32) - kAlignment);
  const std::int64_t breadth = ceil_div(shape.inner, across);
  const int threads = static_cast<int>(ceil_div(breadth + kAlignment, 32) * 32);
  const int width = std::min(shape.vector_width, kAlignment);
  int run = width <= 4 && shape.length > 16 ? 32 : 16;
  while (run * threads * shape.partial_bytes > capabilities.shared_bytes) run /= 2;
  ScanTiling tiling{Kernel::Strips, threads, width, run, breadth, 1, kAlignment};
  tiling.groups = shape.outer * ceil_div(shape.inner, breadth);
  // Whole rows lie end to end, and share their spare threads.
  if (breadth == shape.inner) tiling.alignment = std::min(kLine, run * kAlignment);
  return chunked(tiling, shape.length, capabilities.cores);
}

// Whether a large array's rows are misaligned, and strips keep the device as busy as `plain` does.
bool suits_strips(const ScanShape& shape, const ScanTiling& strips, const ScanTiling& plain,
                  int cores) {
  const std::int64_t threads = shape.outer * shape.inner * (plain.chunks > 1 ? strips.chunks : 1);
  return plain.width == 1 && shape.inner >= kStripMatrix && shape.length >= 16 &&
         threads >= kEnoughThreads * cores && strips.run >= strips.width;
}

}  // namespace

ScanTiling tile_scan(const ScanShape& shape, const gpu::Capabilities& capabilities) {
  if (shape.inner == 1 && capabilities.subgroups && shape.count() >= shape.vector_width) {
    return flat(shape, capabilities);
  }
  if (shape.of_pairs) return direct(shape, capabilities);
  if (shape.inner < kWideMatrix) return staged(shape, capabilities);
  const ScanTiling in_strips = strips(shape, capabilities);
  const ScanTiling plain = direct(shape, capabilities);
  return suits_strips(shape, in_strips, plain, capabilities.cores) ? in_strips : plain;
}

}  // namespace pumice::kernels
