// Scans wide matrices whose rows start anywhere. A thread takes one column of a strip. Its results
// pass through shared memory, so that they are stored as stretches, in aligned vectors. Each row is
// a stretch, unless the strip has WHOLE_ROWS, which make a single one.
#include "kernels/scan/carry.glsl"
#include "kernels/scan/stretch.glsl"

const uint kVectors = RUN / kWidth;  // for each thread
const uint kStretches = WHOLE_ROWS != 0 ? 1 : RUN;
const uint kSlots = RUN * THREADS / kStretches;
const uint kEdges = (kStretches * 2 * kWidth + THREADS - 1) / THREADS;

// stage[i][0] stands for the base of stretch i.
shared T stage[kStretches][kSlots];

// Up to RUN rows of `size` elements, from element `first` of the array.
struct Strip {
  uint first;
  uint size;
  uint rows;
};

Tile stretch_of(Strip strip, uint i) {
  const uint begin = strip.first + i * pitch;
  const uint size = WHOLE_ROWS != 0 ? strip.rows * pitch : strip.size;
  return Tile(begin / ALIGNMENT * ALIGNMENT, begin, begin + size);
}

// The run is summed by itself, so that a large carry does not round its terms away one by one.
void scan_run(Strip strip, source_Data data[RUN]) {
  Partial running;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    const Partial value = READ(source, data[i], 0);
    running = i == 0 ? value : combine(running, value);
#if !STORES_TOTALS
    // Shifts repeat, and saying so lets rows share them.
    const uint shift = stretch_of(strip, i % kStretches % ALIGNMENT).begin % ALIGNMENT;
    const uint slot = shift + i / kStretches * pitch + gl_LocalInvocationIndex;
    stage[i % kStretches][slot] = to_value(after_carry(0, running));
#endif
  }
  extend_carry(0, running);
}

#if !STORES_TOTALS
void store_vectors(Strip strip) {
  const uint own = gl_LocalInvocationIndex * kWidth;
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    const uint skipped = i * THREADS * kWidth;
    const uint stretch = own / kSlots + skipped / kSlots;
    const uint slot = own % kSlots + skipped % kSlots;
    Results results[kWidth];
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane)
      results[lane].r0 = stage[stretch][slot + lane];
    const Tile tile = stretch_of(strip, stretch);
    const uint at = tile.base + slot;
    if (stretch < strip.rows && holds_vector(tile, at)) target_write(at, results);
  }
}

void store_edges(Strip strip) {
  [[unroll]] for (uint i = 0; i < kEdges; ++i) {
    const uint index = i * THREADS + gl_LocalInvocationIndex;
    const uint stretch = index / (2 * kWidth);
    const Tile tile = stretch_of(strip, stretch);
    uint edge;
    if (!find_edge(tile, index % (2 * kWidth), edge) || stretch >= min(strip.rows, kStretches))
      continue;
    Results results[1];
    results[0].r0 = stage[stretch][edge - tile.base];
    target_edge_write(edge, results);
  }
}
#endif

void kernel(uint workgroup) {
  const uint chunk = take_chunk(workgroup);
  uint matrix = workgroup;
  const uint left = peel(matrix, strips) * breadth.x;
  const uint size = min(breadth.x, pitch - left);
  const uint column = matrix * pitch + left + min(gl_LocalInvocationIndex, size - 1);
  const uint end = min((chunk + 1) * chunk_rows, height);

  start_chunk(chunk, column);
#if GATHERED > 0
  gather(chunk, column, 0);
  extend_carry(0, gathered_total(chunk, 0)[0]);
#endif
  for (uint top = chunk * chunk_rows; top < end; top += RUN) {
    // Rows past the end load the last one again, so that no branch comes between the loads.
    source_Data data[RUN];
    [[unroll]] for (uint i = 0; i < RUN; ++i) {
      data[i] = source_fetch(min(top + i, height - 1), column);
    }
    const Strip strip = Strip((matrix * height + top) * pitch + left, size, min(height - top, RUN));
#if STORES_TOTALS
    scan_run(strip, data);
#else
    barrier();
    if (gl_LocalInvocationIndex < size) scan_run(strip, data);
    barrier();
    store_vectors(strip);
    store_edges(strip);
#endif
  }
  finish_chunk(chunk, column, gl_LocalInvocationIndex < size);
}
