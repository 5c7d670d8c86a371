// A workgroup loads a tile along the source's innermost axis, and stores it along the target's.

#define LOADS (TILE_STORED * TILE_LOADED / (THREADS * source_WIDTH))
#define STORES (TILE_STORED * TILE_LOADED / (THREADS * target_WIDTH))

// The padding spreads a column over the banks.
shared T tile[TILE_LOADED][TILE_STORED + 1];

// Where a thread's vector i lies in a tile, along the lines of `length` elements and across them.
uvec2 place(uint i, uint width, uint length) {
  const uint first = (i * THREADS + gl_LocalInvocationIndex) * width;
  return uvec2(first % length, first / length);
}

void kernel(uint batch) {
  // x runs along the stored axis, and y along the loaded one.
  uvec2 corner;
  corner.x = peel(batch, stored_tiles) * TILE_STORED;
  corner.y = peel(batch, loaded_tiles) * TILE_LOADED;
  const uvec2 extent = uvec2(stored_size, loaded_size) - corner;

  // Past an edge, loads repeat the last vector: a branch around each would make them take turns.
  source_Data data[LOADS];
  [[unroll]] for (uint i = 0; i < LOADS; ++i) {
    const uvec2 at = min(place(i, source_WIDTH, TILE_LOADED).yx, extent - uvec2(1, source_WIDTH));
    data[i] = source_fetch(batch, corner.x + at.x, corner.y + at.y);
  }
  [[unroll]] for (uint i = 0; i < LOADS; ++i) {
    const uvec2 at = place(i, source_WIDTH, TILE_LOADED).yx;
    [[unroll]] for (int lane = 0; lane < source_WIDTH; ++lane) {
      tile[at.y + lane][at.x] = source_value0(data[i], lane);
    }
  }
  barrier();

  [[unroll]] for (uint i = 0; i < STORES; ++i) {
    const uvec2 at = place(i, target_WIDTH, TILE_STORED);
    Results results[target_WIDTH];
    [[unroll]] for (int lane = 0; lane < target_WIDTH; ++lane) {
      results[lane].r0 = tile[at.y][at.x + lane];
    }
    if (all(lessThan(at, extent))) target_write(batch, corner.x + at.x, corner.y + at.y, results);
  }
}
