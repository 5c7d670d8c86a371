// The end of cooperative.glsl. A round of the tile's rows goes to shared memory, where threads add
// its slices and take the vectors that they store.

const uint ROW_VECTORS = TILE_N / out_WIDTH;
const uint ROUND_VECTORS = (ROUND_ROWS * ROW_VECTORS + THREADS - 1) / THREADS;  // of one thread
// Single elements are too many to hold, or to unroll.
#if out_WIDTH > 1
out_Data fetched[ROUND_VECTORS];
#endif

// Finds a thread's i-th vector, in the round and in the result. False if there is none.
bool find_vector(uint round, uint i, out uvec2 in_round, out uvec2 at) {
  const uint index = i * THREADS + thread;
  in_round = uvec2(index / ROW_VECTORS, index % ROW_VECTORS * out_WIDTH);
  at = corner + in_round + uvec2(round * ROUND_ROWS, 0);
  return in_round.x < ROUND_ROWS && at.x < rows && at.y < columns;
}

void fetch_round(uint round) {
#if out_WIDTH > 1
  [[unroll]] for (uint i = 0; i < ROUND_VECTORS; ++i) {
    uvec2 in_round, at;
    if (find_vector(round, i, in_round, at)) fetched[i] = out_fetch(batch, at.x, at.y, part);
  }
#endif
}

void share_round(uint round) {
  const uint count = FRAGMENTS[A] / ROUNDS;
  [[unroll]] for (uint i = 0; i < count; ++i) {
    [[unroll]] for (uint j = 0; j < FRAGMENTS[B]; ++j) {
      const uint line = slice * ROUND_ROWS + fragment_start(A, i);
      coopMatStore(sums[round * count + i][j], memory,
                   line * RESULT_LINE + fragment_start(B, j) / 4, RESULT_LINE, BY_ROWS);
    }
  }
}

// The group of four results that holds this one.
vec4 added_slices(uvec2 in_round) {
  const uint first = in_round.x * RESULT_LINE + in_round.y / 4;
  vec4 sum = uintBitsToFloat(memory[first]);
  [[unroll]] for (uint s = 1; s < SLICES; ++s) {
    sum += uintBitsToFloat(memory[first + s * ROUND_ROWS * RESULT_LINE]);
  }
  return sum;
}

void store_round(uint round) {
  uvec2 in_round, at;
  Results results[out_WIDTH];
#if out_WIDTH > 1
  [[unroll]] for (uint i = 0; i < ROUND_VECTORS; ++i) {
    if (!find_vector(round, i, in_round, at)) continue;
    [[unroll]] for (int first = 0; first < out_WIDTH; first += 4) {
      const vec4 group = added_slices(in_round + uvec2(0, first));
      [[unroll]] for (int e = 0; e < 4; ++e) { results[first + e].r0 = group[e]; }
    }
    out_store(batch, at.x, at.y, part, fetched[i], results);
  }
#else
  [[dont_unroll]] for (uint i = 0; i < ROUND_VECTORS; ++i) {
    if (!find_vector(round, i, in_round, at)) continue;
    results[0].r0 = added_slices(in_round)[in_round.y % 4];
    out_write(batch, at.x, at.y, part, results);
  }
#endif
}
