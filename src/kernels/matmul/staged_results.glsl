// The end of cooperative.glsl. A round of the tile's rows goes to shared memory, where threads add
// its slices and take the vectors that they store.

const uint ROUND_ROWS = TILE_M / ROUNDS;
const uint RESULT_LINE = TILE_N / 4 + 1;
const uint ROW_VECTORS = TILE_N / out_WIDTH;

// Where a thread's i-th vector lies in a round.
uvec2 vector_in_round(uint i) {
  const uint index = i * THREADS + thread;
  return uvec2(index / ROW_VECTORS, index % ROW_VECTORS * out_WIDTH);
}

uvec2 vector_start(uint round, uint i) {
  return corner + vector_in_round(i) + uvec2(round * ROUND_ROWS, 0);
}

void share_sums(int round, int i, int j) {
  const uint line = slice * ROUND_ROWS + a_fragment_start(i);
  coopMatStore(sums[round * ROUND_FRAGMENTS + i][j], memory,
               line * RESULT_LINE + b_fragment_start(j) / 4, RESULT_LINE, BY_ROWS);
}

void share_round(int round) {
  REPEAT(i, ROUND_FRAGMENTS, REPEAT(j, FRAGMENTS_N, share_sums(round, i, j)));
}

// Where slice s has the group of four results that holds this one.
uint group_in_slice(uvec2 in_round, int s) {
  return (s * ROUND_ROWS + in_round.x) * RESULT_LINE + in_round.y / 4;
}

vec4 added_group(uvec2 in_round) {
  vec4 sum = vec4(-0.0);
  REPEAT(s, SLICES, sum += uintBitsToFloat(memory[group_in_slice(in_round, s)]));
  return sum;
}

float added_result(uvec2 in_round) {
  float sum = -0.0;
  REPEAT(s, SLICES, sum += uintBitsToFloat(memory[group_in_slice(in_round, s)][in_round.y % 4]));
  return sum;
}

void store_vector(uint round, uint i, out_Data data) {
  const uvec2 in_round = vector_in_round(i);
  if (in_round.x >= ROUND_ROWS) return;
  Results results[out_WIDTH];
#if out_WIDTH < 4
  REPEAT(e, out_WIDTH, results[e].r0 = added_result(in_round + uvec2(0, e)));
#else
  [[unroll]] for (int first = 0; first < out_WIDTH; first += 4) {
    const vec4 group = added_group(in_round + uvec2(0, first));
    REPEAT(e, 4, results[first + e].r0 = group[e]);
  }
#endif
  store_if_inside(vector_start(round, i), data, results);
}

// A thread's ROUND_VECTORS go in passes, since single elements are too many to hold at once.
out_Data fetched[PASS_VECTORS];
const uint PASSES = (ROUND_VECTORS + PASS_VECTORS - 1) / PASS_VECTORS;

void fetch_pass(uint round, uint first) {
  REPEAT(i, PASS_VECTORS, fetched[i] = fetch_for_store(vector_start(round, first + i)));
}

void fetch_round(uint round) { fetch_pass(round, 0); }

const bool FETCHES_FIRST = ROUNDS == 1 && PASSES == 1;

void store_tile() {
  [[dont_unroll]] for (uint round = 0; round < ROUNDS; ++round) {
    if (!FETCHES_FIRST) fetch_round(round);
    if (BUFFER_CHUNKS > 0 || round > 0) barrier();
    // The sums stay in registers only while every index into them is a constant.
    REPEAT(known, ROUNDS, if (known == round) share_round(known));
    barrier();
    [[dont_unroll]] for (uint first = 0; first < ROUND_VECTORS; first += PASS_VECTORS) {
      if (PASSES > 1 && first > 0) fetch_pass(round, first);
      REPEAT(i, PASS_VECTORS, store_vector(round, first + i, fetched[i]));
    }
  }
}
