// A workgroup's part of the scores: ROWS rows, by the columns from `first` to `end`.
//
// Rows are queries and columns are keys, unless TRANSPOSED. The queries of the heads that share
// their keys are interleaved, so row r is query r / group.
#include "kernels/attention/softmax.glsl"

// The two sides of products.glsl.
const int HEADS = 0, VALUES = 1;

struct Tile {
  uint batch;
  uint split;
  uint row;
  uint first;
  uint end;
  uint past;         // the keys before the first query's own
  uint busy_splits;  // those that have columns, and at least one
};

// The first column of the tile that a row sees, and one past the last. Both rise with the row.
uvec2 visible(Tile tile, uint row) {
  uvec2 span = uvec2(tile.first, tile.end);
#if CAUSAL && TRANSPOSED
  span.x = max(span.x, row * group.x);
#elif CAUSAL
  const uint end = tile.past + divide(row, group) + 1;
  span.y = min(span.y, end);
#if WINDOWED
  span.x = max(span.x, end - min(end, window));
#endif
#endif
  return span;
}

Tile find_tile(uint workgroup) {
  Tile tile;
#if CAUSAL
  // The rows that see the most start first.
  tile.batch = peel(workgroup, slabs);
  tile.row = (TRANSPOSED != 0 ? workgroup : row_tiles.x - 1 - workgroup) * ROWS;
#else
  tile.row = peel(workgroup, row_tiles) * ROWS;
  tile.batch = workgroup;
#endif
#if SPLIT
  tile.split = peel(tile.batch, splits);
#else
  tile.split = 0;
#endif
  tile.busy_splits = 1;
  tile.first = tile.past = 0;
  tile.end = columns;
#ifdef position_WIDTH
  tile.past = min(position_read(tile.batch), columns);
#endif
#ifdef padding_WIDTH
  tile.first = min(padding_read(tile.batch), columns);
#endif
  tile.first = visible(tile, tile.row).x;
  if (TRANSPOSED != 0) tile.first -= tile.first % COLUMNS;
  tile.end = visible(tile, min(tile.row + ROWS, rows) - 1).y;
#if SPLIT
  const uint steps = (max(tile.end, tile.first) - tile.first + COLUMNS - 1) / COLUMNS;
  const uint share = divide(steps + splits.x - 1, splits);
  tile.busy_splits = share > 1 ? (steps + share - 1) / share : max(steps, 1);
  tile.first += tile.split * share * COLUMNS;
  tile.end = min(tile.end, tile.first + share * COLUMNS);
#endif
  return tile;
}

// The column to load in place of one that may be past the tile's end.
uint clamped(Tile tile, uint column) { return min(column, max(tile.end, 1) - 1); }

float score_of(float product, float bias) {
#if CAPPED
  const float cap = uintBitsToFloat(cap_word);
  return fma(math_tanh(product * (scale / cap)), cap * kScorePerNat, bias);
#else
  return fma(product, scale * kScorePerNat, bias);
#endif
}
