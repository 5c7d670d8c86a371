// Scans narrow matrices in shared memory, where a thread can walk down a column at no cost.
#include "kernels/scan/carry.glsl"
#include "kernels/scan/starts.glsl"
#include "kernels/scan/stretch.glsl"
// Builds on the carry.
#include "kernels/scan/board.glsl"

const uint kVectors = (RUN + 1) / kWidth;  // for each thread

// stage[0] stands for the tile's base.
shared T stage[THREADS * (RUN + 1)];

// Where the thread's vector i lies in the stage.
uint slot_of(uint i) { return (i * THREADS + gl_LocalInvocationIndex) * kWidth; }

void load_tile(Tile tile) {
  source_Data data[kVectors];
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    const uint at = tile.base + slot_of(i);
    if (holds_vector(tile, at)) data[i] = source_fetch(at);
  }
  uint edge;
  if (find_edge(tile, gl_LocalInvocationIndex, edge))
    stage[edge - tile.base] = source_edge_read(edge);
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    if (!holds_vector(tile, tile.base + slot_of(i))) continue;
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane) {
      stage[slot_of(i) + lane] = source_value0(data[i], lane);
    }
  }
}

#if !STORES_TOTALS
void store_tile(Tile tile) {
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    Results results[kWidth];
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane)
      results[lane].r0 = stage[slot_of(i) + lane];
    const uint at = tile.base + slot_of(i);
    if (holds_vector(tile, at)) target_write(at, results);
  }
  uint edge;
  if (!find_edge(tile, gl_LocalInvocationIndex, edge)) return;
  Results results[1];
  results[0].r0 = stage[edge - tile.base];
  target_edge_write(edge, results);
}
#endif

// Scans the thread's run, which starts at stage[first] and in row `row` of the group.
void scan_run(uint first, uint row, uint x, uint y) {
  const Starts starts = find_starts(row, RUN);
  Partial running[RUN];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    running[i] = to_partial(stage[first + i * breadth.x]);
    if (i > 0 && !starts_at(starts, i)) running[i] = combine(running[i - 1], running[i]);
  }
  Partial above[1] = {running[RUN - 1]};
  uint last_row = row + RUN - 1;
  pass_down(above, x, y, peel(last_row, height), height.x);
#if !STORES_TOTALS
  if (y >= depth) return;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    if (i < starts.continued) running[i] = combine(above[0], running[i]);
    stage[first + i * breadth.x] = to_value(running[i]);
  }
#endif
}

void kernel(uint workgroup) {
  const uint chunk = take_chunk(workgroup);
  uint y = gl_LocalInvocationIndex;
  const uint x = peel(y, breadth);
  const uint column = workgroup * breadth.x + x;
  // Threads that are left over below the tile repeat its last run, and store nothing.
  const uint run_row = min(y, depth - 1) * RUN;
  const uint origin = workgroup * group_rows;
  const uint end = min((chunk + 1) * chunk_rows, group_rows);

  resume_chunk(chunk, column, x, y);
  for (uint top = chunk * chunk_rows; top < end; top += depth * RUN) {
    Tile tile;
    tile.begin = (origin + top) * breadth.x;
    tile.end = min((origin + min(top + depth * RUN, end)) * breadth.x, count);
    tile.base = tile.begin / ALIGNMENT * ALIGNMENT;
    load_tile(tile);
    barrier();
    scan_run(tile.begin - tile.base + run_row * breadth.x + x, top + run_row, x, y);
#if !STORES_TOTALS
    barrier();
    store_tile(tile);
    if (top + depth * RUN < end) barrier();
#endif
  }
  finish_chunk(chunk, column, y == 0);
}
