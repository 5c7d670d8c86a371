// The gradients of attention, from weights that it computes again.
//
// One launch keeps queries and sums their gradient as the keys pass. Another is TRANSPOSED: it
// keeps keys and values, while the queries pass. So each sum has one writer and one order.
#include "kernels/attention/tile.glsl"

const bvec2 ACROSS = bvec2(true, true), DOWN = bvec2(true, TRANSPOSED);

CHUNK_LOADER(query_chunk, q, head_size)
CHUNK_LOADER(key_chunk, k, head_size)
CHUNK_LOADER(value_chunk, v, value_size)
CHUNK_LOADER(gradient_chunk, gradient, value_size)

uvec4 chunk_by_keys(int side, uint batch, uint row, uint dim) {
  return side == HEADS ? key_chunk(batch, row, dim) : value_chunk(batch, row, dim);
}
uvec4 chunk_by_queries(int side, uint batch, uint row, uint dim) {
  return side == HEADS ? query_chunk(batch, row, dim) : gradient_chunk(batch, row, dim);
}

#if TRANSPOSED
#define own_chunk chunk_by_keys
#define passing_chunk chunk_by_queries
#else
#define own_chunk chunk_by_queries
#define passing_chunk chunk_by_keys
#endif

#include "kernels/attention/products.glsl"

#ifdef heads_WIDTH
QUAD_WRITER(write_heads, heads, head_size)
#endif
#ifdef values_WIDTH
QUAD_WRITER(write_values, values, value_size)
#endif

// Each query's logsumexp, and the product of its result with that result's gradient.
#if TRANSPOSED
logsumexp_Data logsumexps[kQuads][4 / logsumexp_WIDTH];
overlap_Data overlaps[kQuads][4 / overlap_WIDTH];
#define OF_QUERY(name, r, c, i) name##_value0(name##s[c][i / name##_WIDTH], int(i % name##_WIDTH))

void fetch_queries(Tile tile, uint first) {
  EACH (c, kQuads)
    EACH (i, 4 / overlap_WIDTH) {
      const uint query = min(first + own_column(c) + i, columns - overlap_WIDTH);
      logsumexps[c][i] = logsumexp_fetch(tile.batch, query);
      overlaps[c][i] = overlap_fetch(tile.batch, query);
    }
}
#else
float logsumexps[kRows], overlaps[kRows];
#define OF_QUERY(name, r, c, i) name##s[r]

void fetch_queries(Tile tile) {
  EACH (r, kRows) {
    const uint query = min(tile.row + own_row(r), rows - 1);
    logsumexps[r] = logsumexp_read(tile.batch, query);
    overlaps[r] = overlap_read(tile.batch, query);
  }
}
#endif

void take_step(Tile tile, uint first, uvec2 starts) {
#if TRANSPOSED
  fetch_queries(tile, first);
#endif
  Scores weights, slopes;
  find_scores(tile, first, weights);
  multiply_across(VALUES, tile, first, slopes);
  EACH (r, kRows)
    EACH (c, kQuads)
      EACH (i, 4) {
        const float share =
            grown_weight(weights[r][c][i], OF_QUERY(logsumexp, r, c, i) * kScorePerNat);
        const bool stays = is_kept(draw(starts[TRANSPOSED], tile.row + own_row(r)),
                                   draw(starts[1 - TRANSPOSED], first + own_column(c) + i));
        slopes[r][c][i] =
            share * fma(stays ? slopes[r][c][i] : 0.0, gain, -OF_QUERY(overlap, r, c, i));
        weights[r][c][i] = stays ? share : 0.0;
      }
  multiply_down(HEADS, tile, first, slopes);
#if TRANSPOSED
  multiply_down(VALUES, tile, first, weights);
#endif
}

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  const uvec2 starts = start_draws(tile.batch);
  fetch_biases(tile, tile.first);
#if !TRANSPOSED
  fetch_queries(tile);
#endif
  begin(tile);
  for (uint first = tile.first; first < tile.end; first += COLUMNS) take_step(tile, first, starts);

  settle_totals(HEADS);
#if TRANSPOSED
  settle_totals(VALUES);
#endif
  EACH (r, kRows) {
    const uint row = tile.row + own_row(r);
    if (row >= rows) continue;
#ifdef heads_WIDTH
    EACH (i, HEAD / 4 / LANES)
      write_heads(tile.batch, row, total_dim(i), as_quad(settled[HEADS][r][i]) * scale);
#endif
#ifdef values_WIDTH
    EACH (i, VALUE / 4 / LANES)
      write_values(tile.batch, row, total_dim(i), as_quad(settled[VALUES][r][i]) * gain);
#endif
  }
}
