// A workgroup's part of the scores: ROWS rows by one split of the keys.
//
// The queries of the heads that share their keys are interleaved, so row r is query r / group.
#include "kernels/attention/softmax.glsl"

CHUNK_LOADER(query_chunk, q, head_size, CHUNK, BITS)
CHUNK_LOADER(key_chunk, k, head_size, CHUNK, BITS)

struct Tile {
  uint batch;
  uint slab;  // where finish() puts its results
  uint row;
  uint first_key;
  uint end_key;
};

// One past the last key of the tile that a row sees.
uint visible_end(Tile tile, uint row) {
#if CAUSAL
  return min(tile.end_key, divide(row, group) + 1);
#else
  return tile.end_key;
#endif
}

Tile find_tile(uint workgroup) {
  Tile tile;
#if CAUSAL
  // The last rows see the most keys, so they start first.
  tile.slab = peel(workgroup, slabs);
  tile.row = (row_tiles.x - 1 - workgroup) * ROWS;
#else
  tile.row = peel(workgroup, row_tiles) * ROWS;
  tile.slab = workgroup;
#endif
  tile.batch = tile.slab;
#if SPLIT
  tile.first_key = peel(tile.batch, splits) * split_keys;
#else
  tile.first_key = 0;
#endif
  tile.end_key = min(tile.first_key + split_keys, keys);
  tile.end_key = visible_end(tile, tile.row + ROWS - 1);
  return tile;
}

// What the mask adds to a score. Past the edges it is that of some other score.
float bias(Tile tile, uint row, uint key) {
#if MASKED
  return mask_read(tile.batch, min(row, rows - 1), min(key, keys - 1));
#else
  return 0.0;
#endif
}

float scaled(float product, float bias) {
  const float scale = uintBitsToFloat(scale_bits);
  return MASKED != 0 ? fma(product, scale, bias) : product * scale;
}
