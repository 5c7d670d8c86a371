// A tile that is a flat stretch of the array: several whole matrices, or some rows of one. It moves
// in aligned vectors whatever its shape, but for the two that its ends may cut.

const uint kWidth = WIDTH;

// The elements from `begin` to `end`. Its first vector starts at `base`.
struct Tile {
  uint base;
  uint begin;
  uint end;
};

bool holds_vector(Tile tile, uint at) { return at >= tile.begin && at + kWidth <= tile.end; }

// Threads 0 to 2 * kWidth - 1 each take one element of the cut vectors, if the tile has it.
bool find_edge(Tile tile, uint thread, out uint at) {
  const uint vector = (thread < kWidth ? tile.begin : tile.end) / kWidth * kWidth;
  at = vector + thread % kWidth;
  const bool is_repeat = thread >= kWidth && vector <= tile.begin;
  return thread < 2 * kWidth && !is_repeat && !holds_vector(tile, vector) && at >= tile.begin &&
         at < tile.end;
}
