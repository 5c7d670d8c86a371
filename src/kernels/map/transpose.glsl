// A workgroup loads a tile along the source's innermost axis, and stores it along the target's.
// x runs along the stored axis, and y along the loaded one.
//
// Narrow elements share a cell with their neighbours in x, because the room in shared memory is
// what limits the bytes in flight.

#define CELLS_ACROSS (TILE_STORED / PER_CELL)
#define LOADS (CELLS_ACROSS * TILE_LOADED / (THREADS * source_WIDTH))
#define STORES (TILE_STORED * TILE_LOADED / (THREADS * target_WIDTH))

#if BITS == 64
#define Cell uvec2
#else
#define Cell uint
#endif

// The padding spreads a column over the banks.
shared Cell tile[TILE_LOADED][CELLS_ACROSS + 1];

// Where a thread's vector i lies in a tile: along its line of `length` elements, and which line.
// The thread's share and i's are kept apart, so that the compiler works the first out only once.
uvec2 place(uint i, uint width, uint length) {
  const uint own = gl_LocalInvocationIndex * width;
  const uint skipped = i * THREADS * width;
  return uvec2(own % length + skipped % length, own / length + skipped / length);
}

void load_tile(uint batch, uvec2 corner, uvec2 extent) {
  // Past an edge, loads repeat the last vector: a branch around each would make them take turns.
  source_Data data[LOADS][PER_CELL];
  [[unroll]] for (uint i = 0; i < LOADS; ++i) {
    const uvec2 cell = place(i, source_WIDTH, TILE_LOADED).yx;
    [[unroll]] for (uint part = 0; part < PER_CELL; ++part) {
      const uvec2 at =
          min(uvec2(cell.x * PER_CELL + part, cell.y), extent - uvec2(1, source_WIDTH));
      data[i][part] = source_fetch(batch, corner.x + at.x, corner.y + at.y);
    }
  }
  [[unroll]] for (uint i = 0; i < LOADS; ++i) {
    const uvec2 cell = place(i, source_WIDTH, TILE_LOADED).yx;
    [[unroll]] for (int lane = 0; lane < source_WIDTH; ++lane) {
      uvec2 bits = uvec2(0);
      [[unroll]] for (uint part = 0; part < PER_CELL; ++part) {
        bits |= FIELD(source_pack0(data[i][part])[0], lane) << (part * BITS);
      }
      tile[cell.y + lane][cell.x] = Cell(bits);
    }
  }
}

uvec2 bits_at(uint x, uint y) {
#if BITS == 64
  return tile[y][x];
#else
  return uvec2(bitfieldExtract(tile[y][x / PER_CELL], int(x % PER_CELL) * BITS, BITS), 0);
#endif
}

void kernel(uint batch) {
  uvec2 corner;
  corner.x = peel(batch, stored_tiles) * TILE_STORED;
  corner.y = peel(batch, loaded_tiles) * TILE_LOADED;
  const uvec2 extent = uvec2(stored_size, loaded_size) - corner;
  load_tile(batch, corner, extent);
  barrier();

  [[unroll]] for (uint i = 0; i < STORES; ++i) {
    const uvec2 at = place(i, target_WIDTH, TILE_STORED);
    Results results[target_WIDTH];
    [[unroll]] for (int lane = 0; lane < target_WIDTH; ++lane) {
      results[lane].r0 = DECODE(bits_at(at.x + lane, at.y));
    }
    if (all(lessThan(at, extent))) target_write(batch, corner.x + at.x, corner.y + at.y, results);
  }
}
