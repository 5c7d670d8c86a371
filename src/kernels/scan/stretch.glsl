// A tile that is a flat stretch of the array: several whole matrices, or some rows of one. It moves
// in aligned vectors whatever its shape, but for the two that its ends may cut.

const uint kWidth = source_WIDTH;

// The elements from `begin` to `end`. Its first vector starts at `base`.
struct Tile {
  uint base;
  uint begin;
  uint end;
};

bool holds_vector(Tile tile, uint at) { return at >= tile.begin && at + kWidth <= tile.end; }

// The first 2 * kWidth threads each take one element of the cut vectors, if the tile has it.
bool find_edge(Tile tile, out uint at) {
  const uint thread = gl_LocalInvocationIndex;
  const uint vector = (thread < kWidth ? tile.begin : tile.end) / kWidth * kWidth;
  at = vector + thread % kWidth;
  const bool is_repeat = thread >= kWidth && vector <= tile.begin;
  return thread < 2 * kWidth && !is_repeat && !holds_vector(tile, vector) && at >= tile.begin &&
         at < tile.end;
}

// Where matrices start among some consecutive rows.
struct Starts {
  uint rows_above;  // in the matrix of the first
  uint continued;   // how many belong to a matrix that began above them
  uint bits;        // one for each row
};

Starts find_starts(uint row, uint rows) {
  const uint rows_above = peel(row, height);
  const uint continued = rows_above == 0 ? 0 : min(height.x - rows_above, rows);
  return Starts(rows_above, continued, starts_pattern << continued);
}

bool starts_at(Starts starts, uint i) { return (starts.bits & (1u << i)) != 0; }
