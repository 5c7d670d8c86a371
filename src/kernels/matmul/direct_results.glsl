// The end of cooperative.glsl, where lanes store their own sums. B's columns were shuffled so that
// a lane's elements of two neighbouring matrices are eight neighbouring results in each of its
// lines.

// Loads cannot pass stores, so a round of ROUND_FRAGMENTS fetches for all of its vectors first.
#define EACH_VECTOR(statement) \
  REPEAT(i, ROUND_FRAGMENTS, REPEAT(far, 2, REPEAT(pair, FRAGMENT_PAIRS, statement)))

out_Data fetched[ROUND_FRAGMENTS][2][FRAGMENT_PAIRS];

uvec2 vector_start(int i, int far, int pair) {
  return corner + uvec2(a_fragment_start(i) + 8 * far + lane / 4,
                        b_fragment_start(2 * pair) + lane % 4 * out_WIDTH);
}

void fetch_round(int round) {
  const int first = round * ROUND_FRAGMENTS;
  EACH_VECTOR(fetched[i][far][pair] = fetch_for_store(vector_start(first + i, far, pair)));
}

void store_round(int round) {
  const int first = round * ROUND_FRAGMENTS;
  Results results[out_WIDTH];
  EACH_VECTOR({
    REPEAT(e, 8, results[e].r0 = sums[first + i][2 * pair + e / 4][4 * far + e % 4]);
    store_if_inside(vector_start(first + i, far, pair), fetched[i][far][pair], results);
  });
}

const bool FETCHES_FIRST = FRAGMENTS_M * FRAGMENTS_N <= 4;

void store_tile() {
  REPEAT(round, ROUNDS, {
    if (!FETCHES_FIRST) fetch_round(round);
    store_round(round);
  });
}
