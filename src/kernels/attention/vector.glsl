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
  for (uint i = own_lane; i < kScores; i += LANES) {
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

// The slots that must call sum_over_lanes() together.
const uint kUnison = HAS_SUBGROUPS != 0 && LANES <= SUBGROUP_SIZE ? kTeamSlots : kSlots;

// A few slots compute these for all, rotation and norm included, while keys are on their way.
shared uvec4 shared_queries[ROWS][LANES];

void share_queries(Tile tile) {
  for (uint r = slot; r < (ROWS + kUnison - 1) / kUnison * kUnison; r += kSlots) {
    const uvec4 query = query_chunk(tile.batch, min(tile.row + r, rows - 1), own_dim);
    if (r < ROWS) shared_queries[r][own_lane] = query;
  }
}

#ifdef new_key_WIDTH
#if SUMS_NEW_KEY
SUMMED_LOADER(new_key_chunk, new_key)
#else
CHUNK_LOADER(new_key_chunk, new_key, head_size)
#endif
CHUNK_LOADER(new_value_chunk, new_value, value_size)

QUAD_WRITER(write_key, key_slot, head_size)
QUAD_WRITER(write_value, value_slot, value_size)

// The token's own, which stand in for those at its position in the cache.
shared uvec4 own_key[LANES], own_value[LANES];

// Other workgroups may be reading that position, but they do not use what they find.
void append(Tile tile) {
  if (slot < kSlots - kUnison || tile.split != tile.busy_splits - 1) return;
  const uvec4 value = new_value_chunk(tile.batch, 0, own_dim);
  const uvec4 key = new_key_chunk(tile.batch, 0, own_dim);
  if (slot != kSlots - 1) return;
  own_key[own_lane] = key;
  own_value[own_lane] = value;
  if (tile.row > 0 || !indices_are_good) return;
  EACH (q, kQuads) {
    write_key(tile.batch, tile.past, own_dim + 4 * q, decode_quad(key, q));
    write_value(tile.batch, tile.past, own_dim + 4 * q, decode_quad(value, q));
  }
}
#endif

uvec4 queries[ROWS], keys[kUnroll], values[kUnroll];
float biases[kScores];
Running running[ROWS];

void fetch_step(Tile tile, uint first) {
  EACH (i, kUnroll) keys[i] = key_chunk(tile.batch, clamped(tile, first + i * kSlots), own_dim);
  EACH (i, kUnroll) values[i] = value_chunk(tile.batch, clamped(tile, first + i * kSlots), own_dim);
  EACH (i, kScores) biases[i] = bias(tile, tile.row + i / kUnroll, first + i % kUnroll * kSlots);
}

void take_step(Tile tile, uint first) {
  EACH (i, kUnroll) {
#ifdef new_key_WIDTH
    if (first + i * kSlots == tile.past)
      keys[i] = own_key[own_lane], values[i] = own_value[own_lane];
#endif
    values[i] = chunk_or_zeros(first + i * kSlots < tile.end, values[i]);
  }
  float scores[kScores];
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

// Combines the slots into the result, or into this split's part of it.
void write_results(Tile tile, bool is_part) {
  REPEAT(r, ROWS, post(r, running[r]));
  barrier();
  for (uint r = slot / kTeamSlots; r < min(ROWS, rows - tile.row); r += kTeams) {
    const Running all = combine_teams(r);
    if (slot % kTeamSlots != 0) continue;
    EACH (q, kQuads) {
      const uint row = tile.row + r, dim = own_dim + 4 * q;
#if SPLIT
      if (is_part) leave_partial(tile.batch, tile.split, row, dim, all.total[q], all.top, all.sum);
#endif
      if (!is_part) finish(tile.batch, row, dim, all.total[q], all.top, all.sum);
    }
  }
}

#if MERGES
shared bool is_last;

// The split that ends last merges them all, which saves a launch. None waits for another.
bool ends_last(Tile tile) {
  memoryBarrierBuffer();
  barrier();
  if (gl_LocalInvocationIndex == 0) {
    Bits32 count = Bits32(element(counts, tile.batch * row_tiles.x + tile.row / ROWS, 4));
    is_last = atomicAdd(count.bits, 1u) == tile.busy_splits - 1;
    if (is_last) {
      memoryBarrierBuffer();
      atomicExchange(count.bits, 0u);
    }
  }
  barrier();
  return is_last;
}

// The slots take the splits in turn, as they did the keys.
void take_splits(Tile tile) {
  EACH (r, ROWS) running[r] = no_scores();
  for (uint split = slot; split < tile.busy_splits; split += kSlots) {
    Running parts[ROWS];
    EACH (r, ROWS) {
      const uint row = min(tile.row + r, rows - 1);
      const vec4 share = partial(tile.batch, split, row, 0).quad;
      parts[r].top = share.x, parts[r].sum = share.y;
      EACH (q, kQuads)
        parts[r].total[q] = partial(tile.batch, split, row, 1 + own_dim / 4 + q).quad;
    }
    EACH (r, ROWS) join(running[r], parts[r]);
  }
}
#endif

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  if (MERGES != 0 && tile.split >= tile.busy_splits) return;
  // NVIDIA's compiler would save registers by loading each key as it is needed, but it moves no
  // load past a barrier or the end of a loop.
  uint first = tile.first;
  fetch_step(tile, first + slot);
  share_queries(tile);
#ifdef new_key_WIDTH
  append(tile);
#endif
  barrier();
  EACH (r, ROWS) queries[r] = shared_queries[r][own_lane], running[r] = no_scores();
  while (true) {
    take_step(tile, first + slot);
    first += COLUMNS;
    if (first >= tile.end) break;
    fetch_step(tile, first + slot);
  }
#if MERGES
  write_results(tile, tile.busy_splits > 1);
  if (tile.busy_splits == 1 || !ends_last(tile)) return;
  take_splits(tile);
#endif
  write_results(tile, SPLIT != 0 && MERGES == 0);
}
