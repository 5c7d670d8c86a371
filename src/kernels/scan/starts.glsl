// Finds the tops of matrices that lie one below another in a tile.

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
