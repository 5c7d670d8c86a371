// Attention for many rows: a running softmax over tiles of scores that stay in registers.
#include "kernels/attention/finish.glsl"
#include "kernels/attention/tile.glsl"

const bvec2 ACROSS = bvec2(true, false), DOWN = bvec2(false, true);

CHUNK_LOADER(query_chunk, q, head_size)
CHUNK_LOADER(key_chunk, k, head_size)
CHUNK_LOADER(value_chunk, v, value_size)

uvec4 own_chunk(int side, uint batch, uint row, uint dim) { return query_chunk(batch, row, dim); }
uvec4 passing_chunk(int side, uint batch, uint row, uint dim) {
  return side == HEADS ? key_chunk(batch, row, dim) : value_chunk(batch, row, dim);
}

#include "kernels/attention/products.glsl"

float tops[kRows];
float sums[kRows];  // over this thread's keys alone, until the end

float combined(bool adds, float a, float b) { return adds ? a + b : max(a, b); }

#if HAS_SUBGROUPS && LANES <= SUBGROUP_SIZE
void combine_row(bool adds, uint r, inout float values[kRows]) {
  values[r] = combined(adds, values[r], subgroupShuffleXor(values[r], 1));
  values[r] = combined(adds, values[r], subgroupShuffleXor(values[r], 2));
  if (LANES > 4) values[r] = combined(adds, values[r], subgroupShuffleXor(values[r], 4));
  if (LANES > 8) values[r] = combined(adds, values[r], subgroupShuffleXor(values[r], 8));
}

// Gives the lanes of each row their sum or their greatest.
void combine_lanes(bool adds, inout float values[kRows]) {
  REPEAT(r, THREAD_ROWS, combine_row(adds, r, values));
}
#else
shared float lane_values[ROWS][LANES];

// The products have barriers enough between two calls.
void combine_lanes(bool adds, inout float values[kRows]) {
  EACH (r, kRows) lane_values[own_row(r)][lane] = values[r];
  barrier();
  EACH (r, kRows) {
    values[r] = lane_values[own_row(r)][0];
    EACH (i, LANES - 1) values[r] = combined(adds, values[r], lane_values[own_row(r)][i + 1]);
  }
}
#endif

// In every step, since NVIDIA's compiler would copy the totals in those that skipped it.
void raise_tops(Scores scores) {
  float highest[kRows], shrinks[kRows];
  EACH (r, kRows) {
    highest[r] = tops[r];
    EACH (c, kQuads)
      EACH (i, 4) highest[r] = max(highest[r], scores[r][c][i]);
  }
  combine_lanes(false, highest);
  EACH (r, kRows) {
    shrinks[r] = weight(tops[r], highest[r]);
    sums[r] *= shrinks[r];
  }
  tops = highest;
  scale_totals(VALUES, shrinks);
}

// Four elements of a row, or this split's part of them.
void hand_in(Tile tile, uint row, uint dim, vec4 total, float top, float sum) {
#if SPLIT
  leave_partial(tile.batch, tile.split, row, dim, total, top, sum);
#else
  finish(tile.batch, row, dim, total, top, sum);
#endif
}

#if GROUPS > 1
// A row of the stage takes one group's totals, and then its top and sum.
const uint kResultPitch = VALUE / 4 + 1;

void write_results(Tile tile) {
  settle_totals(VALUES);
  EACH (r, kRows) {
    const uint line = (subgroup % GROUPS * ROWS + own_row(r)) * kResultPitch;
    EACH (i, VALUE / 4 / LANES)
      stage[line + total_dim(i) / 4] = floatBitsToUint(as_quad(settled[VALUES][r][i]));
    if (lane == 0) stage[line + VALUE / 4] = floatBitsToUint(vec4(tops[r], sums[r], 0, 0));
  }
  barrier();
  EACH (i, (ROWS * VALUE / 4 + THREADS - 1) / THREADS) {
    const uint row = (i * THREADS + thread) / (VALUE / 4),
               quad = (i * THREADS + thread) % (VALUE / 4);
    if (ROWS * VALUE / 4 % THREADS != 0 && row >= ROWS) break;
    vec2 share[GROUPS];
    float top = kNoTop, sum = 0;
    vec4 total = vec4(0);
    EACH (g, GROUPS) {
      share[g] = uintBitsToFloat(stage[(g * ROWS + row) * kResultPitch + VALUE / 4].xy);
      top = max(top, share[g].x);
    }
    EACH (g, GROUPS) {
      const float shrink = weight(share[g].x, top);
      sum += shrink * share[g].y;
      total += shrink * uintBitsToFloat(stage[(g * ROWS + row) * kResultPitch + quad]);
    }
    if (tile.row + row < rows) hand_in(tile, tile.row + row, 4 * quad, total, top, sum);
  }
}
#else
void write_results(Tile tile) {
  settle_totals(VALUES);
  EACH (r, kRows) {
    const uint row = tile.row + own_row(r);
    if (row >= rows) continue;
    EACH (i, VALUE / 4 / LANES)
      hand_in(tile, row, total_dim(i), as_quad(settled[VALUES][r][i]), tops[r], sums[r]);
  }
}
#endif

void take_step(Tile tile, uint first, uvec2 starts) {
  Scores scores;
  find_scores(tile, first, scores);
  raise_tops(scores);
  EACH (r, kRows)
    EACH (c, kQuads)
      EACH (i, 4) {
        const float share = grown_weight(scores[r][c][i], tops[r]);
        const bool stays = is_kept(draw(starts.x, tile.row + own_row(r)),
                                   draw(starts.y, first + own_column(c) + i));
        sums[r] += share;
        scores[r][c][i] = stays ? share : 0.0;
      }
  multiply_down(VALUES, tile, first, scores);
}

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  const uvec2 starts = start_draws(tile.batch);
  fetch_biases(tile, tile.first);
  begin(tile);
  EACH (r, kRows) tops[r] = kNoTop, sums[r] = 0;
  for (uint first = tile.first; first < tile.end; first += COLUMNS) take_step(tile, first, starts);
  EACH (r, kRows) sums[r] *= 1 / kGrowth;
  combine_lanes(true, sums);
  write_results(tile);
}
