// products.glsl on cooperative matrices. Own rows and totals stay in registers, while the passing
// rows go through shared memory.
//
// GROUPS subgroups share each row and divide each step's columns, which shortens small problems.
// Where registers are short, the last SHARED_DIMS dims of the own rows stay in shared memory, and
// the two sides are fetched in turn rather than TOGETHER.
#include "kernels/attention/fragments.glsl"

const uint kRows = THREAD_ROWS;
const uint kBlocks = kRows / kLines;  // down the rows of one subgroup
const uint kQuads = COLUMNS / GROUPS / kBlock;
const uint kWidest = max(HEAD, VALUE);

uint first_row = subgroup / GROUPS * (kBlocks * M);
uint first_column = subgroup % GROUPS * (kQuads * kBlock);

uint own_row(uint r) { return first_row + r / kLines * M + row_in_block(r % kLines); }
uint own_column(uint c) { return first_column + c * kBlock + 4 * lane; }

// Sizes in chunks. Odd pitches keep neighbouring rows in different banks.
const uvec2 CHUNKS = WIDTH / CHUNK, PITCH = CHUNKS + 1;
const uint kSharedChunks = SHARED_DIMS / CHUNK, kSharedPitch = kSharedChunks + 1;
const uint kSharedSide = min(SHARED_DIMS, 1) * ROWS * kSharedPitch;
const uvec2 HELD_CHUNKS = CHUNKS - kSharedChunks, HELD_PITCH = HELD_CHUNKS + 1;
const uint kStepStart = (ACROSS[VALUES] ? 2 : 1) * kSharedSide;

// The own rows that stay, and then a step. Those that go to registers pass through first.
shared uvec4 stage[STAGE_CHUNKS];

const uint kMostLoads = (COLUMNS * kWidest / CHUNK + THREADS - 1) / THREADS;
const uint kMostOwnLoads = (ROWS * kWidest / CHUNK + THREADS - 1) / THREADS;
uvec4 fetched[2][kMostLoads];

Left held[2][kBlocks][kWidest / K];
Totals totals[2][kBlocks][kWidest / kBlock];

// The row and chunk of a thread's load i from `height` rows, and whether it has that load.
uvec2 place_of(int side, uint i) {
  if (THREADS % CHUNKS[side] == 0) {
    return uvec2(i * (THREADS / CHUNKS[side]) + thread / CHUNKS[side], thread % CHUNKS[side]);
  }
  return uvec2((i * THREADS + thread) / CHUNKS[side], (i * THREADS + thread) % CHUNKS[side]);
}
bool anyone_loads(int side, uint height, uint i) { return i * THREADS < height * CHUNKS[side]; }
bool all_load(int side, uint height, uint i) { return (i + 1) * THREADS <= height * CHUNKS[side]; }
bool loads(int side, uint height, uint i) {
  return all_load(side, height, i) || place_of(side, i).x < height;
}

uint passing_start(int side) { return kStepStart + side * COLUMNS * PITCH[HEADS]; }

void fetch(int side, Tile tile, uint first) {
  EACH (i, kMostLoads) {
    if (!anyone_loads(side, COLUMNS, i)) continue;
    const uvec2 at = place_of(side, i);
#if RAGGED
    const uint row = clamped(tile, first + at.x);
#else
    const uint row = min(first, columns - COLUMNS) +
                     (all_load(side, COLUMNS, i) ? at.x : min(at.x, COLUMNS - 1));
#endif
    fetched[side][i] = passing_chunk(side, tile.batch, row, at.y * CHUNK);
  }
}

void share(int side, Tile tile, uint first) {
  EACH (i, kMostLoads) {
    if (!anyone_loads(side, COLUMNS, i) || !loads(side, COLUMNS, i)) continue;
    const uvec2 at = place_of(side, i);
    const bool is_row = RAGGED == 0 || !DOWN[side] || first + at.x < tile.end;
    // Rows a power of two apart keep one distance, which saves working out each place.
    const uint apart = at.x - place_of(side, 0).x;
    const uint place = THREADS % CHUNKS[side] == 0
                           ? staged_place(apart) + staged_place(at.x - apart)
                           : staged_place(at.x);
    stage[passing_start(side) + place * PITCH[side] + at.y] =
        chunk_or_zeros(is_row && is_dim(side, at.y * CHUNK), fetched[side][i]);
  }
}

void fetch_own(int side, Tile tile, out uvec4 chunks[kMostOwnLoads]) {
  EACH (i, kMostOwnLoads) {
    if (!ACROSS[side] || !anyone_loads(side, ROWS, i)) continue;
    const uvec2 at = place_of(side, i);
    chunks[i] = own_chunk(side, tile.batch, min(tile.row + at.x, rows - 1), at.y * CHUNK);
  }
}

void hold_own(int side, uvec4 chunks[kMostOwnLoads]) {
  if (!ACROSS[side]) return;
  EACH (i, kMostOwnLoads) {
    if (!anyone_loads(side, ROWS, i) || !loads(side, ROWS, i)) continue;
    const uvec2 at = place_of(side, i);
    const uint to = SHARED_DIMS == 0 || at.y < HELD_CHUNKS[side]
                        ? kStepStart + at.x * HELD_PITCH[side] + at.y
                        : side * kSharedSide + at.x * kSharedPitch + at.y - HELD_CHUNKS[side];
    stage[to] = chunk_or_zeros(is_dim(side, at.y * CHUNK), chunks[i]);
  }
  barrier();
  EACH (b, kBlocks)
    EACH (d, kWidest / K) {
      const uint at = kStepStart + (first_row + b * M) * HELD_PITCH[side] + d * K / CHUNK;
      if (d * K / CHUNK >= HELD_CHUNKS[side]) continue;
      coopMatLoad(held[side][b][d], stage, at, HELD_PITCH[side], BY_ROWS);
    }
  barrier();
}

// Shares one side's step, and fetches the other's next. Loads come just before a barrier, or
// NVIDIA's scheduler would sink them to where they hide no latency.
void take_turn(int side, Tile tile, uint first) {
  share(side, tile, first);
  fetch(1 - side, tile, side == HEADS ? first : first + COLUMNS);
  barrier();
}

void begin(Tile tile) {
  uvec4 heads[kMostOwnLoads], values[kMostOwnLoads];
  fetch_own(HEADS, tile, heads);
  fetch_own(VALUES, tile, values);
  fetch(HEADS, tile, tile.first);
  if (TOGETHER != 0) fetch(VALUES, tile, tile.first);
  hold_own(HEADS, heads);
  hold_own(VALUES, values);
  EACH (side, 2)
    EACH (b, kBlocks)
      EACH (d, kWidest / kBlock) clear(totals[side][b][d]);
#if !TOGETHER
  take_turn(HEADS, tile, tile.first);
#endif
}

void begin_step(Tile tile, uint first) {
  share(HEADS, tile, first);
  share(VALUES, tile, first);
  fetch(HEADS, tile, first + COLUMNS);
  fetch(VALUES, tile, first + COLUMNS);
  barrier();
}

Left own_matrix(int side, uint b, uint d) {
  if (d * K / CHUNK < HELD_CHUNKS[side]) return held[side][b][d];
  const uint row = side * kSharedSide + (first_row + b * M) * kSharedPitch;
  Left left;
  coopMatLoad(left, stage, row + d * K / CHUNK - HELD_CHUNKS[side], kSharedPitch, BY_ROWS);
  return left;
}

void multiply_across(int side, Tile tile, uint first, out Scores scores) {
#if TOGETHER
  if (side == HEADS) begin_step(tile, first);
#endif
  Sums sums[kBlocks][kQuads][kBlock / N];
  EACH (b, kBlocks)
    EACH (c, kQuads)
      EACH (n, kBlock / N) sums[b][c][n] = Sums(0.0);
  EACH (d, kWidest / K) {
    if (d >= WIDTH[side] / K) continue;
    Left lefts[kBlocks];
    EACH (b, kBlocks) lefts[b] = own_matrix(side, b, d);
    EACH (c, kQuads)
      EACH (n, kBlock / N) {
        const uint row = passing_start(side) + (first_column + c * kBlock + n * N) * PITCH[side];
        Right right;
        coopMatLoad(right, stage, row + d * K / CHUNK, PITCH[side], BY_COLUMNS);
        EACH (b, kBlocks) sums[b][c][n] = coopMatMulAdd(lefts[b], right, sums[b][c][n]);
      }
  }
#if !TOGETHER
  take_turn(VALUES, tile, first);
#endif
  EACH (b, kBlocks)
    EACH (c, kQuads) {
      const Block block = from_sums(sums[b][c]);
      EACH (line, kLines) scores[b * kLines + line][c] = block[line];
    }
}

void multiply_down(int side, Tile tile, uint first, Scores scores) {
  EACH (c, kQuads) {
    Left lefts[kBlocks][kBlock / K];
    EACH (b, kBlocks) {
      Block block;
      EACH (line, kLines) block[line] = scores[b * kLines + line][c];
      lefts[b] = to_left(block);
    }
    EACH (k, kBlock / K)
      EACH (d, kWidest / kBlock)
        EACH (n, kBlock / N) {
          if (d >= WIDTH[side] / kBlock) continue;
          const uint row = passing_start(side) + (first_column + c * kBlock + k * K) * PITCH[side];
          Right right;
          coopMatLoad(right, stage, row + (d * kBlock + n * N) / CHUNK, PITCH[side], BY_ROWS);
          EACH (b, kBlocks) add_product(totals[side][b][d], n, lefts[b][k], right);
        }
  }
#if !TOGETHER
  take_turn(HEADS, tile, first + COLUMNS);
#else
  if (side == VALUES || !DOWN[VALUES]) barrier();
#endif
}

void scale_totals(int side, float factors[kRows]) {
  EACH (b, kBlocks) {
    float lines[kLines];
    EACH (line, kLines) lines[line] = factors[b * kLines + line];
    const Factors by = row_factors(lines);
    EACH (d, kWidest / kBlock) scale_rows(totals[side][b][d], by);
  }
}

float settled[2][kRows][kWidest / kBlock][4];

void settle(int side, uint i) {
  const uint b = i % kBlocks, d = i / kBlocks;
  if (d >= WIDTH[side] / kBlock) return;
  const Block block = from_totals(totals[side][b][d]);
  EACH (line, kLines) settled[side][b * kLines + line][d] = block[line];
}

void settle_totals(int side) { REPEAT(i, TOTAL_BLOCKS, settle(side, i)); }

uint total_dim(uint i) { return i * kBlock + 4 * total_lane; }
