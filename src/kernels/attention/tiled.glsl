// Attention in float32 registers, for any device.
//
// Both products stream through shared memory in slices of 4 * LANES dims, so no head is too large
// for it. LANES threads share each row: a thread has every LANES-th score, and four dims of each
// slice of the result. The next slice is fetched while this one is multiplied.
#include "kernels/attention/tile.glsl"

const uint kSlots = THREADS / LANES;
const uint kRows = ROWS / kSlots;  // of one thread
const uint kKeys = KEYS / LANES;
const uint kKeyLoads = KEYS / kSlots;
const uint kSlice = 4 * LANES;
const uint kValueSlices = VALUE / kSlice;

// Odd pitches keep neighbouring rows in different banks.
shared vec4 left[ROWS][max(LANES, KEYS / 4) + 1];  // a slice of the queries, or the weights
shared vec4 right[KEYS][LANES + 1];                // a slice of the keys or of the values
shared float lane_values[ROWS][LANES];

uint slot = gl_LocalInvocationIndex / LANES;
uint lane = gl_LocalInvocationIndex % LANES;

uvec4 next_left[kRows];
uvec4 next_right[kKeyLoads];

float tops[kRows];
float sums[kRows];  // over this thread's keys alone
vec4 totals[kRows][kValueSlices];

uint row_of(uint r) { return r * kSlots + slot; }

void fetch_queries_and_keys(Tile tile, uint first, uint slice) {
  const uint dim = slice * kSlice + 4 * lane;
  [[unroll]] for (uint r = 0; r < kRows; ++r) {
    const uint row = tile.row + row_of(r);
    next_left[r] = query_chunk(tile.batch, row, dim, row < rows && first < tile.end_key);
  }
  [[unroll]] for (uint i = 0; i < kKeyLoads; ++i) {
    const uint key = first + row_of(i);
    next_right[i] = key_chunk(tile.batch, key, dim, key < tile.end_key);
  }
}

void fetch_values(Tile tile, uint first, uint slice) {
  [[unroll]] for (uint i = 0; i < kKeyLoads; ++i) {
    const uint key = first + row_of(i);
    next_right[i] = value_chunk(tile.batch, key, slice * kSlice + 4 * lane, key < tile.end_key);
  }
}

void stage_right() {
  [[unroll]] for (uint i = 0; i < kKeyLoads; ++i) {
    right[row_of(i)][lane] = decode_quad(next_right[i], 0);
  }
}

void multiply_keys(inout float scores[kRows][kKeys]) {
  for (uint quad = 0; quad < LANES; ++quad) {
    vec4 queries[kRows];
    [[unroll]] for (uint r = 0; r < kRows; ++r)
      queries[r] = left[row_of(r)][quad];
    [[unroll]] for (uint c = 0; c < kKeys; ++c) {
      const vec4 key = right[c * LANES + lane][quad];
      [[unroll]] for (uint i = 0; i < 4; ++i) {
        [[unroll]] for (uint r = 0; r < kRows; ++r)
          scores[r][c] += queries[r][i] * key[i];
      }
    }
  }
}

void find_scores(Tile tile, uint first, out float scores[kRows][kKeys]) {
  [[unroll]] for (uint i = 0; i < kRows * kKeys; ++i)
    scores[i / kKeys][i % kKeys] = 0;
  for (uint slice = 0; slice < HEAD / kSlice; ++slice) {
    barrier();
    [[unroll]] for (uint r = 0; r < kRows; ++r)
      left[row_of(r)][lane] = decode_quad(next_left[r], 0);
    stage_right();
    barrier();
    if (slice + 1 < HEAD / kSlice) {
      fetch_queries_and_keys(tile, first, slice + 1);
    } else {
      fetch_values(tile, first, 0);
    }
    multiply_keys(scores);
  }
  [[unroll]] for (uint r = 0; r < kRows; ++r) {
    const uint row = tile.row + row_of(r), end = visible_end(tile, row);
    [[unroll]] for (uint c = 0; c < kKeys; ++c) {
      const uint key = first + c * LANES + lane;
      const float score = scaled(scores[r][c], bias(tile, row, key));
      scores[r][c] = key < end ? score : -kInfinity;
    }
  }
}

// Leaves the weights in `left`, with each thread's keys side by side in fours.
void weigh(float scores[kRows][kKeys]) {
  [[unroll]] for (uint r = 0; r < kRows; ++r) {
    float top = tops[r];
    [[unroll]] for (uint c = 0; c < kKeys; ++c)
      top = max(top, scores[r][c]);
    lane_values[row_of(r)][lane] = top;
  }
  barrier();
  [[unroll]] for (uint r = 0; r < kRows; ++r) {
    float top = tops[r];
    [[unroll]] for (uint i = 0; i < LANES; ++i)
      top = max(top, lane_values[row_of(r)][i]);
    const float shrink = weight(tops[r], top);
    tops[r] = top;
    sums[r] *= shrink;
    [[unroll]] for (uint slice = 0; slice < kValueSlices; ++slice)
      totals[r][slice] *= shrink;
    [[unroll]] for (uint quad = 0; quad < kKeys / 4; ++quad) {
      vec4 weights;
      [[unroll]] for (uint i = 0; i < 4; ++i)
        weights[i] = weight(scores[r][4 * quad + i], top);
      sums[r] += weights.x + weights.y + weights.z + weights.w;
      left[row_of(r)][quad * LANES + lane] = weights;
    }
  }
}

void multiply_values(uint slice) {
  for (uint quad = 0; quad < KEYS / 4; ++quad) {
    const uint key = quad / LANES * 4 * LANES + quad % LANES;
    vec4 values[4];
    [[unroll]] for (uint i = 0; i < 4; ++i)
      values[i] = right[key + i * LANES][lane];
    [[unroll]] for (uint r = 0; r < kRows; ++r) {
      const vec4 weights = left[row_of(r)][quad];
      [[unroll]] for (uint i = 0; i < 4; ++i)
        totals[r][slice] += weights[i] * values[i];
    }
  }
}

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  fetch_queries_and_keys(tile, tile.first_key, 0);
  [[unroll]] for (uint r = 0; r < kRows; ++r) {
    tops[r] = kNoTop;
    sums[r] = 0;
    [[unroll]] for (uint slice = 0; slice < kValueSlices; ++slice)
      totals[r][slice] = vec4(0);
  }

  for (uint first = tile.first_key; first < tile.end_key; first += KEYS) {
    float scores[kRows][kKeys];
    find_scores(tile, first, scores);
    weigh(scores);
    [[unroll]] for (uint slice = 0; slice < kValueSlices; ++slice) {
      if (slice > 0) barrier();
      stage_right();
      barrier();
      if (slice + 1 < kValueSlices) {
        fetch_values(tile, first, slice + 1);
      } else {
        fetch_queries_and_keys(tile, first + KEYS, 0);
      }
      multiply_values(slice);
    }
  }

  [[unroll]] for (uint r = 0; r < kRows; ++r)
    lane_values[row_of(r)][lane] = sums[r];
  barrier();
  [[unroll]] for (uint r = 0; r < kRows; ++r) {
    float sum = 0;
    [[unroll]] for (uint i = 0; i < LANES; ++i)
      sum += lane_values[row_of(r)][i];
    [[unroll]] for (uint slice = 0; slice < kValueSlices; ++slice) {
      const uint dim = slice * kSlice + 4 * lane;
      finish(tile.slab, tile.row + row_of(r), dim, totals[r][slice], tops[r], sum);
    }
  }
}
