// Scans narrow matrices, down to single columns. A tile is a flat stretch of the array, either
// several whole matrices or some rows of one. It moves to and from shared memory in aligned vectors
// whatever its shape, and is scanned there.
#include "kernels/scan/carry.glsl"

const uint kWidth = source_WIDTH;
const uint kVectors = (RUN + 1) / kWidth;  // for each thread

shared T stage[THREADS * (RUN + 1)];

// The elements from `begin` to `end`. stage[0] stands for element `base`.
struct Tile {
  uint base;
  uint begin;
  uint end;
};

// Where the thread's vector i lies in the stage.
uint slot_of(uint i) { return (i * THREADS + gl_LocalInvocationIndex) * kWidth; }

bool holds_vector(Tile tile, uint at) { return at >= tile.begin && at + kWidth <= tile.end; }

// The first threads each take one element of the vectors that a tile's two ends cut.
bool find_edge(Tile tile, out uint at) {
  const uint thread = gl_LocalInvocationIndex;
  const uint vector = (thread < kWidth ? tile.begin : tile.end) / kWidth * kWidth;
  at = vector + thread % kWidth;
  const bool is_repeat = thread >= kWidth && vector <= tile.begin;
  return thread < 2 * kWidth && !is_repeat && !holds_vector(tile, vector) && at >= tile.begin &&
         at < tile.end;
}

void load_tile(Tile tile) {
  source_Data data[kVectors];
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    const uint at = tile.base + slot_of(i);
    if (holds_vector(tile, at)) data[i] = source_fetch(at);
  }
  uint edge;
  if (find_edge(tile, edge)) stage[edge - tile.base] = source_edge_read(edge);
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
  if (find_edge(tile, edge)) target_edge_write(edge, Results[1](Results(stage[edge - tile.base])));
}
#endif

// Scans the thread's run, which starts at stage[first] and in row `row` of the group's matrices.
void scan_run(uint first, uint row, uint x, uint y) {
  uint last_row = row + RUN - 1;
  const uint rows_above = peel(row, height);
  // The run's first `continued` rows belong to a matrix that began above it.
  const uint continued = rows_above == 0 ? 0 : min(height.x - rows_above, RUN);
  const uint starts = starts_pattern << continued;

  T running[RUN];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    running[i] = stage[first + i * breadth.x];
    if (i > 0 && (starts & (1u << i)) == 0) running[i] = COMBINE(running[i - 1], running[i]);
  }
  T above[1] = {running[RUN - 1]};
  pass_down(above, x, y, peel(last_row, height), height.x);
#if !STORES_TOTALS
  if (y >= depth) return;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    stage[first + i * breadth.x] = i < continued ? COMBINE(above[0], running[i]) : running[i];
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
  const uint end_row =
      chunk + 1 == chunks.x && STORES_TOTALS == 0 ? group_rows : (chunk + 1) * chunk_rows;

  start_chunk(chunk, column, true);
  for (uint top = chunk * chunk_rows; top < end_row; top += depth * RUN) {
    Tile tile;
    tile.begin = (origin + top) * breadth.x;
    tile.end = min((origin + min(top + depth * RUN, end_row)) * breadth.x, count);
    tile.base = tile.begin & ~63u;  // keeps a subgroup's vectors on whole cache lines
    load_tile(tile);
    barrier();
    scan_run(tile.begin - tile.base + run_row * breadth.x + x, top + run_row, x, y);
#if !STORES_TOTALS
    barrier();
    store_tile(tile);
    if (top + depth * RUN < end_row) barrier();
#endif
  }
  finish_chunk(chunk, column, y == 0);
}
