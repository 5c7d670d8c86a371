// products.glsl in float32 registers, for any device.
//
// Both products go through shared memory in slices, so no head is too large for it: a product
// across in slices of dims, and one down in slices of DOWN_COLUMNS passing rows. The next slice is
// fetched while this one is multiplied.

const uint kSlots = THREADS / LANES;
const uint kRows = THREAD_ROWS;
const uint kSlice = 4 * LANES;
const uint kQuads = COLUMNS / kSlice;
const uvec2 SLICES = WIDTH / kSlice;
const uint kMostSlices = max(SLICES[HEADS], SLICES[VALUES]);
const uint kAcrossLoads = COLUMNS / kSlots;
const uint kDownLoads = (DOWN_COLUMNS * kMostSlices + kSlots - 1) / kSlots;

// Odd pitches keep neighbouring rows in different banks.
const uint kAcrossPitch = LANES + 1;
shared vec4 left[ROWS][max(LANES, COLUMNS / 4) + 1];  // a slice of the own rows, or the scores
shared vec4 right[max(COLUMNS * kAcrossPitch, kDownLoads* THREADS)];

// Small tiles serve small problems, where short code matters more.
#if THREAD_ROWS >= 4
#define UNROLL_IF_LARGE [[unroll]]
#else
#define UNROLL_IF_LARGE
#endif

const float kGrowth = 1;

uint slot = thread / LANES;

uvec4 next_left[kRows];
uvec4 next_right[max(kAcrossLoads, kDownLoads)];
float totals[2][kRows][kMostSlices][4];

uint own_row(uint r) { return r * kSlots + slot; }
uint own_column(uint c) { return c * kSlice + 4 * lane; }
uint total_dim(uint i) { return i * kSlice + 4 * lane; }

// The passing row that goes in each place, so that the lanes read neighbouring places.
uint staged_row(uint place) {
  return place / kSlice * kSlice + place % LANES * 4 + place / LANES % 4;
}

void fetch_across(int side, Tile tile, uint first, uint slice) {
  EACH (r, kRows) {
    const uint row = min(tile.row + own_row(r), rows - 1);
    next_left[r] = own_chunk(side, tile.batch, row, total_dim(slice));
  }
  EACH (i, kAcrossLoads) {
    const uint row = clamped(tile, first + staged_row(own_row(i)));
    next_right[i] = passing_chunk(side, tile.batch, row, total_dim(slice));
  }
}

void share_across(int side, uint slice) {
  const bool is_inside = is_dim(side, total_dim(slice));
  EACH (r, kRows) left[own_row(r)][lane] = decode_quad(chunk_or_zeros(is_inside, next_left[r]), 0);
  EACH (i, kAcrossLoads) {
    right[own_row(i) * kAcrossPitch + lane] =
        decode_quad(chunk_or_zeros(is_inside, next_right[i]), 0);
  }
}

// The row and dim of a thread's load i for a product down.
uvec2 down_place(int side, uint first, uint i) {
  return uvec2(first + own_row(i) / SLICES[side], total_dim(own_row(i) % SLICES[side]));
}
bool has_down_load(int side, uint i) { return i * kSlots < DOWN_COLUMNS * SLICES[side]; }

void fetch_down(int side, Tile tile, uint first) {
  EACH (i, kDownLoads) {
    if (!has_down_load(side, i)) continue;
    const uvec2 at = down_place(side, first, i);
    next_right[i] = passing_chunk(side, tile.batch, clamped(tile, at.x), at.y);
  }
}

void share_down(int side, Tile tile, uint first) {
  EACH (i, kDownLoads) {
    if (!has_down_load(side, i)) continue;
    const bool is_inside = down_place(side, first, i).x < tile.end;
    right[i * THREADS + thread] = decode_quad(chunk_or_zeros(is_inside, next_right[i]), 0);
  }
}

void begin(Tile tile) {
  fetch_across(HEADS, tile, tile.first, 0);
  EACH (side, 2)
    EACH (r, kRows)
      EACH (d, kMostSlices)
        EACH (i, 4) totals[side][r][d][i] = 0;
}

void multiply_across(int side, Tile tile, uint first, out Scores scores) {
  EACH (r, kRows)
    EACH (c, kQuads)
      EACH (i, 4) scores[r][c][i] = 0;
  for (uint slice = 0; slice < SLICES[side]; ++slice) {
    barrier();
    share_across(side, slice);
    barrier();
    if (slice + 1 < SLICES[side]) {
      fetch_across(side, tile, first, slice + 1);
    } else if (side == HEADS && ACROSS[VALUES]) {
      fetch_across(VALUES, tile, first, 0);
    } else {
      fetch_down(DOWN[HEADS] ? HEADS : VALUES, tile, first);
    }
    UNROLL_IF_LARGE for (uint quad = 0; quad < LANES; ++quad) {
      vec4 owns[kRows];
      EACH (r, kRows) owns[r] = left[own_row(r)][quad];
      EACH (c, 4 * kQuads) {
        const vec4 passing = right[(c * LANES + lane) * kAcrossPitch + quad];
        EACH (i, 4)
          EACH (r, kRows) scores[r][c / 4][c % 4] += owns[r][i] * passing[i];
      }
    }
  }
}

void multiply_down(int side, Tile tile, uint first, Scores scores) {
  barrier();
  EACH (r, kRows)
    EACH (c, kQuads) left[own_row(r)][c * LANES + lane] = as_quad(scores[r][c]);
  for (uint column = 0; column < COLUMNS; column += DOWN_COLUMNS) {
    if (column > 0) barrier();
    share_down(side, tile, first + column);
    barrier();
    if (column + DOWN_COLUMNS < COLUMNS) {
      fetch_down(side, tile, first + column + DOWN_COLUMNS);
    } else if (side == HEADS && DOWN[VALUES]) {
      fetch_down(VALUES, tile, first);
    } else {
      fetch_across(HEADS, tile, first + COLUMNS, 0);
    }
    UNROLL_IF_LARGE for (uint quad = 0; quad < DOWN_COLUMNS / 4; ++quad) {
      vec4 weights[kRows];
      EACH (r, kRows) weights[r] = left[own_row(r)][column / 4 + quad];
      EACH (i, 4)
        EACH (d, kMostSlices) {
          if (d >= SLICES[side]) continue;
          const vec4 passing = right[((4 * quad + i) * SLICES[side] + d) * LANES + lane];
          EACH (r, kRows)
            EACH (j, 4) totals[side][r][d][j] += weights[r][i] * passing[j];
        }
    }
  }
}

void scale_totals(int side, float factors[kRows]) {
  EACH (r, kRows)
    EACH (d, kMostSlices)
      EACH (i, 4) totals[side][r][d][i] *= factors[r];
}

#define settled totals
void settle_totals(int side) {}
