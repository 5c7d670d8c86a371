// Attention for a few rows, which is bound by reading the keys and values. They go straight to
// registers: each slot takes UNROLL keys at a time, and loads them all before any arithmetic.
#include "kernels/attention/tile.glsl"
// Builds on the tile's softmax.
#include "kernels/attention/slots.glsl"

const uint kUnroll = KEYS / kSlots;
const uint kScores = ROWS * kUnroll;

#if HAS_SUBGROUPS && LANES <= SUBGROUP_SIZE
void sum_over_lanes(inout float products[kScores]) {
  [[unroll]] for (uint step = 1; step < LANES; step *= 2) {
    [[unroll]] for (uint i = 0; i < kScores; ++i) {
      products[i] += subgroupShuffleXor(products[i], step);
    }
  }
}
#else
shared float lane_products[kScores][THREADS + 1];
shared float slot_products[kScores][kSlots];

void sum_over_lanes(inout float products[kScores]) {
  const uint thread = gl_LocalInvocationIndex, slot = thread / LANES;
  [[unroll]] for (uint i = 0; i < kScores; ++i)
    lane_products[i][thread] = products[i];
  barrier();
  for (uint i = thread % LANES; i < kScores; i += LANES) {
    float sum = 0;
    [[unroll]] for (uint lane = 0; lane < LANES; ++lane)
      sum += lane_products[i][slot * LANES + lane];
    slot_products[i][slot] = sum;
  }
  barrier();
  [[unroll]] for (uint i = 0; i < kScores; ++i)
    products[i] = slot_products[i][slot];
}
#endif

float chunk_product(uvec4 a, uvec4 b) {
  float sum = 0;
  [[unroll]] for (int i = 0; i < kQuads; ++i)
    sum += dot(decode_quad(a, i), decode_quad(b, i));
  return sum;
}

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  const uint slot = gl_LocalInvocationIndex / LANES;
  const uint dim = gl_LocalInvocationIndex % LANES * CHUNK;

  uvec4 queries[ROWS];
  Running running[ROWS];
  [[unroll]] for (uint r = 0; r < ROWS; ++r) {
    queries[r] = query_chunk(tile.batch, tile.row + r, dim, tile.row + r < rows);
    running[r] = no_scores();
  }

  for (uint first = tile.first_key; first < tile.end_key; first += KEYS) {
    uvec4 key_bits[kUnroll], value_bits[kUnroll];
    float biases[kScores], scores[kScores];
    [[unroll]] for (uint i = 0; i < kUnroll; ++i) {
      const uint key = first + i * kSlots + slot;
      key_bits[i] = key_chunk(tile.batch, key, dim, key < tile.end_key);
      value_bits[i] = value_chunk(tile.batch, key, dim, key < tile.end_key);
    }
    [[unroll]] for (uint i = 0; i < kScores; ++i) {
      biases[i] = bias(tile, tile.row + i / kUnroll, first + i % kUnroll * kSlots + slot);
    }
    [[unroll]] for (uint i = 0; i < kScores; ++i) {
      scores[i] = chunk_product(queries[i / kUnroll], key_bits[i % kUnroll]);
    }
    sum_over_lanes(scores);

    [[unroll]] for (uint r = 0; r < ROWS; ++r) {
      const uint end = visible_end(tile, tile.row + r);
      float top = running[r].top;
      [[unroll]] for (uint i = 0; i < kUnroll; ++i) {
        const uint at = r * kUnroll + i;
        scores[at] = first + i * kSlots + slot < end ? scaled(scores[at], biases[at]) : -kInfinity;
        top = max(top, scores[at]);
      }
      raise_top(running[r], top);
      [[unroll]] for (uint i = 0; i < kUnroll; ++i) {
        accumulate(running[r], weight(scores[r * kUnroll + i], top), value_bits[i]);
      }
    }
  }

  [[unroll]] for (uint r = 0; r < ROWS; ++r) {
    if (r > 0) barrier();
    finish_slots(tile.slab, tile.row + r, running[r]);
  }
}
