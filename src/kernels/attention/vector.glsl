// Attention for a few rows, which is bound by reading the keys and values. They go straight to
// registers: each slot takes kUnroll keys at a time, and loads them all before any arithmetic.
#include "kernels/attention/finish.glsl"
#include "kernels/attention/slots.glsl"
#include "kernels/attention/tile.glsl"

CHUNK_LOADER(key_chunk, k, head_size)
CHUNK_LOADER(value_chunk, v, value_size)

const uint kUnroll = COLUMNS / kSlots;
const uint kScores = ROWS * kUnroll;

#if HAS_SUBGROUPS && LANES <= SUBGROUP_SIZE
void add_lane(inout vec4 quad, uint bit) {
  if (1 << bit < LANES) quad += subgroupShuffleXor(quad, 1 << bit);
}

void sum_quad(uint first, inout float products[kScores]) {
  vec4 quad;
  EACH (i, 4) quad[i] = products[min(first + i, kScores - 1)];
  REPEAT(bit, 7, add_lane(quad, bit));
  EACH (i, 4)
    if (first + i < kScores) products[first + i] = quad[i];
}

void sum_over_lanes(inout float products[kScores]) {
  REPEAT(i, SCORE_QUADS, sum_quad(4 * i, products));
}
#else
shared float lane_products[kScores][THREADS + 1];
shared float slot_products[kScores][kSlots];

void sum_over_lanes(inout float products[kScores]) {
  EACH (i, kScores) lane_products[i][gl_LocalInvocationIndex] = products[i];
  barrier();
  for (uint i = own_dim / CHUNK; i < kScores; i += LANES) {
    float sum = 0;
    EACH (lane, LANES) sum += lane_products[i][slot * LANES + lane];
    slot_products[i][slot] = sum;
  }
  barrier();
  EACH (i, kScores) products[i] = slot_products[i][slot];
}
#endif

#ifdef new_key_WIDTH
#include "kernels/attention/summed.glsl"
#endif

#if defined(SUMS_QUERY) && SUMS_QUERY
SUMMED_LOADER(query_chunk, q)
#else
CHUNK_LOADER(query_chunk, q, head_size)
#endif

float chunk_product(uvec4 a, uvec4 b) {
  float sum = 0;
  EACH (q, kQuads)
    EACH (i, 4) sum += decode_quad(a, q)[i] * decode_quad(b, q)[i];
  return PADDED == 0 || own_dim < head_size ? sum : 0.0;
}

// What the mask adds to a score. Past the edges it is that of some other score.
float bias(Tile tile, uint row, uint key) {
#if MASKED
  return mask_read(tile.batch, min(row, rows - 1), clamped(tile, key));
#else
  return 0.0;
#endif
}

uvec4 queries[ROWS];
Running running[ROWS];

#ifdef new_key_WIDTH
#if SUMS_NEW_KEY
SUMMED_LOADER(new_key_chunk, new_key)
#else
CHUNK_LOADER(new_key_chunk, new_key, head_size)
#endif
CHUNK_LOADER(new_value_chunk, new_value, value_size)

// The token's own, which stand in for those at its position in the cache.
uvec4 own_key, own_value;

QUAD_WRITER(write_key, key_slot, head_size)
QUAD_WRITER(write_value, value_slot, value_size)

// Other workgroups may be reading that position, but they do not use what they find.
void append(Tile tile) {
  if (tile.row > 0 || tile.split > 0 || slot != kSlots - 1 || !indices_are_good) return;
  EACH (q, kQuads) {
    write_key(tile.batch, tile.past, own_dim + 4 * q, decode_quad(own_key, q));
    write_value(tile.batch, tile.past, own_dim + 4 * q, decode_quad(own_value, q));
  }
}
#endif

void take_step(Tile tile, uint first) {
  uvec4 keys[kUnroll], values[kUnroll];
  float biases[kScores], scores[kScores];
  EACH (i, kUnroll) keys[i] = key_chunk(tile.batch, clamped(tile, first + i * kSlots), own_dim);
  EACH (i, kUnroll) values[i] = value_chunk(tile.batch, clamped(tile, first + i * kSlots), own_dim);
  EACH (i, kScores) biases[i] = bias(tile, tile.row + i / kUnroll, first + i % kUnroll * kSlots);
  EACH (i, kUnroll) {
#ifdef new_key_WIDTH
    const bvec4 is_own = bvec4(first + i * kSlots == tile.past);
    keys[i] = mix(keys[i], own_key, is_own);
    values[i] = mix(values[i], own_value, is_own);
#endif
    values[i] = chunk_or_zeros(first + i * kSlots < tile.end, values[i]);
  }
  EACH (i, kScores) scores[i] = chunk_product(queries[i / kUnroll], keys[i % kUnroll]);
  sum_over_lanes(scores);

  EACH (r, ROWS) {
    const uvec2 span = visible(tile, tile.row + r);
    float top = running[r].top;
    EACH (i, kUnroll) {
      const uint at = r * kUnroll + i, key = first + i * kSlots;
      const bool is_seen = key < span.y && (WINDOWED == 0 || key >= span.x);
      scores[at] = is_seen ? score_of(scores[at], biases[at]) : -kInfinity;
      top = max(top, scores[at]);
    }
    raise_top(running[r], top);
    EACH (i, kUnroll) accumulate(running[r], weight(scores[r * kUnroll + i], top), values[i]);
  }
}

void write_results(Tile tile) {
  REPEAT(r, ROWS, post(r, running[r]));
  barrier();
  for (uint r = slot / kTeamSlots; r < min(ROWS, rows - tile.row); r += kTeams) {
    const Running all = combine_teams(r);
    if (slot % kTeamSlots != 0) continue;
    EACH (q, kQuads) {
      const uint row = tile.row + r, dim = own_dim + 4 * q;
#if SPLIT
      if (MERGES == 0 || tile.busy_splits > 1) {
        leave_partial(tile.batch, tile.split, row, dim, all.total[q], all.top, all.sum);
        continue;
      }
#endif
      finish(tile.batch, row, dim, all.total[q], all.top, all.sum);
    }
  }
}

#if MERGES
shared bool is_last;

// The split that ends last merges them all, which saves a launch. None waits for another.
void merge_if_last(Tile tile) {
  memoryBarrierBuffer();
  barrier();
  if (gl_LocalInvocationIndex == 0) {
    Bits32 count = Bits32(element(counts, tile.batch * row_tiles.x + tile.row / ROWS, 4));
    is_last = atomicAdd(count.bits, 1u) == tile.busy_splits - 1;
    if (is_last) atomicExchange(count.bits, 0u);
    memoryBarrierBuffer();
  }
  barrier();
  if (!is_last) return;
  const uint quads = min(ROWS, rows - tile.row) * (VALUE / 4);
  for (uint at = gl_LocalInvocationIndex; at < quads; at += THREADS) {
    merge_splits(tile.batch, tile.busy_splits, tile.row + at / (VALUE / 4), at % (VALUE / 4) * 4);
  }
}
#endif

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  REPEAT(r, ROWS, queries[r] = query_chunk(tile.batch, min(tile.row + r, rows - 1), own_dim));
  EACH (r, ROWS) running[r] = no_scores();
#ifdef new_key_WIDTH
  own_key = new_key_chunk(tile.batch, 0, own_dim);
  own_value = new_value_chunk(tile.batch, 0, own_dim);
#endif
  if (MERGES != 0 && tile.split >= tile.busy_splits) return;
  for (uint first = tile.first; first < tile.end; first += COLUMNS) take_step(tile, first + slot);
#ifdef new_key_WIDTH
  append(tile);
#endif
  write_results(tile);
#if MERGES
  if (tile.busy_splits > 1) merge_if_last(tile);
#endif
}
