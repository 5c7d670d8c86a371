// A thread's sums, and how its team adds and stores them.

// By matrix, column and row.
const uint SUMS = MATRICES * COLUMNS * ROWS;
Sum sums[SUMS];
shared Sum board[SLICES / JOINED][TEAMS * SUMS];

const uint TILE_COLUMNS = TEAMS * COLUMNS;
const uint STORES = (ROWS * TILE_COLUMNS + THREADS - 1) / THREADS;  // of one thread
out_Data fetched[STORES];

// The row and the column, in the tile, of a thread's i-th store.
uvec2 store_at(uint i) {
  const uint index = i * THREADS + thread;
  return uvec2(index / TILE_COLUMNS, index % TILE_COLUMNS);
}

// Such as a residual.
void fetch_for_stores() {
  [[unroll]] for (uint i = 0; i < STORES; ++i) {
    const uvec2 at = store_at(i);
    fetched[i] = out_fetch(batch, row_at(at.x), min(first_column + at.y, columns - 1), part);
  }
}

#if JOINED > 1
// Adds the sums of two threads whose slices differ in one bit. Each hands over half of those that
// it still has, so that a subgroup's take about SUMS shuffles in all. `first` follows the kept
// ones.
#define EXCHANGE(bit)                                                                          \
  if (bit < JOINED) {                                                                          \
    const uint distance = ALONG_K ? bit : bit * TEAMS;                                         \
    const uint kept = SUMS / 2 / bit;                                                          \
    const bool is_upper = (slice & bit) != 0;                                                  \
    [[unroll]] for (uint s = 0; s < max(kept, 1); ++s) {                                       \
      const Sum lower = sums[s];                                                               \
      const Sum upper = sums[s + kept];                                                        \
      sums[s] =                                                                                \
          (is_upper ? upper : lower) + subgroupShuffleXor(is_upper ? lower : upper, distance); \
    }                                                                                          \
    first += is_upper ? kept : 0;                                                              \
  }
#else
#define EXCHANGE(bit)
#endif

Sum total(uint matrix, uvec2 at) {
  const uint index = at.y / COLUMNS * SUMS + (matrix * COLUMNS + at.y % COLUMNS) * ROWS + at.x;
  Sum sum = board[0][index];
  for (uint s = 1; s < SLICES / JOINED; ++s) sum = add(sum, board[s][index]);
  return sum;
}

void store_sums() {
  uint first = team * SUMS;
  // Written out, since NVIDIA's compiler does not unroll a loop whose counter doubles.
  EXCHANGE(1) EXCHANGE(2) EXCHANGE(4) EXCHANGE(8) EXCHANGE(16) EXCHANGE(32) EXCHANGE(64);
  if (slice % JOINED < SUMS) {
    [[unroll]] for (uint s = 0; s < max(SUMS / JOINED, 1); ++s) {
      board[slice / JOINED][first + s] = sums[s];
    }
  }
  barrier();
  [[unroll]] for (uint i = 0; i < STORES; ++i) {
    const uvec2 at = store_at(i);
    const uvec2 place = uvec2(first_row, first_column) + at;
    if (at.x < ROWS && place.x < rows && place.y < columns) {
      Results results[1];
      results[0].r0 = total(0, at);
#if MATRICES == 2
      results[0].r1 = total(1, at);
#endif
      out_store(batch, place.x, place.y, part, fetched[i], results);
    }
  }
}
