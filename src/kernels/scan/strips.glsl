// Scans wide matrices whose rows start anywhere. A thread takes one column of a strip. Its results
// pass through shared memory, so that each row is stored as a stretch, in aligned vectors.
#include "kernels/scan/carry.glsl"
#include "kernels/scan/stretch.glsl"

const uint kVectors = RUN / kWidth;  // for each thread
const uint kRowVectors = THREADS / kWidth;
const uint kEdges = (RUN * 2 * kWidth + THREADS - 1) / THREADS;

// stage[row][0] stands for the base of that row's stretch.
shared T stage[RUN][THREADS];

// Up to RUN rows of `size` elements, from element `first` of the array.
struct Strip {
  uint first;
  uint size;
  uint rows;
};

Tile row_of(Strip strip, uint row) {
  const uint begin = strip.first + row * pitch;
  return Tile(begin / ALIGNMENT * ALIGNMENT, begin, begin + strip.size);
}

// The run is summed by itself, so that a large carry does not round its terms away one by one.
void scan_run(Strip strip, source_Data data[RUN]) {
  Partial running;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    const Partial value = READ(source, data[i], 0);
    running = i == 0 ? value : combine(running, value);
    // Shifts repeat, and saying so lets rows share them.
    const uint shift = row_of(strip, i % ALIGNMENT).begin % ALIGNMENT;
    stage[i][shift + gl_LocalInvocationIndex] = to_value(after_carry(0, running));
  }
  extend_carry(0, running);
}

void store_vectors(Strip strip) {
  const uint slot = gl_LocalInvocationIndex % kRowVectors * kWidth;
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    const uint row = i * kWidth + gl_LocalInvocationIndex / kRowVectors;
    Results results[kWidth];
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane)
      results[lane].r0 = stage[row][slot + lane];
    const Tile tile = row_of(strip, row);
    const uint at = tile.base + slot;
    if (row < strip.rows && holds_vector(tile, at)) target_write(at, results);
  }
}

void store_edges(Strip strip) {
  [[unroll]] for (uint i = 0; i < kEdges; ++i) {
    const uint index = i * THREADS + gl_LocalInvocationIndex;
    const uint row = index / (2 * kWidth);
    const Tile tile = row_of(strip, row);
    uint edge;
    if (!find_edge(tile, index % (2 * kWidth), edge) || row >= strip.rows) continue;
    Results results[1];
    results[0].r0 = stage[row][edge - tile.base];
    target_edge_write(edge, results);
  }
}

void kernel(uint workgroup) {
  uint matrix = workgroup;
  const uint left = peel(matrix, strips) * breadth.x;
  const uint size = min(breadth.x, pitch - left);
  const uint column = matrix * pitch + left + min(gl_LocalInvocationIndex, size - 1);

  start_chunk(0, column);
  for (uint top = 0; top < height; top += RUN) {
    // Rows past the end load the last one again, so that no branch comes between the loads.
    source_Data data[RUN];
    [[unroll]] for (uint i = 0; i < RUN; ++i) {
      data[i] = source_fetch(min(top + i, height - 1), column);
    }
    const Strip strip = Strip((matrix * height + top) * pitch + left, size, min(height - top, RUN));
    barrier();
    if (gl_LocalInvocationIndex < size) scan_run(strip, data);
    barrier();
    store_vectors(strip);
    store_edges(strip);
  }
}
