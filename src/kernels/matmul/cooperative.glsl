// The product on cooperative matrices of MATRIX_M x MATRIX_N x MATRIX_K, summed in float32.
//
// A workgroup takes K in steps, and fetches each AHEAD steps before its use. A subgroup's slice of
// a step is RUNS runs, each of MATRICES matrices. The loop has UNROLL steps, and may be ONE_LOOP
// long.
#include "kernels/matmul/fragments.glsl"
#include "kernels/matmul/tile.glsl"

#define FRAGMENTS PICK(FRAGMENTS_M, FRAGMENTS_N)
#define SLOTS (AHEAD + 1)
#define FETCHES_PAST (AHEAD > 0 && !ONE_LOOP)

// Holds BUFFERS steps of the staged factors, and later the staged results.
shared uvec4 memory[SHARED_CHUNKS];

uint lane = thread % SUBGROUP_SIZE;
uint subgroup = thread / SUBGROUP_SIZE;
uvec2 worker = uvec2(subgroup / WORKERS_N % WORKERS_M, subgroup % WORKERS_N);
uint slice = subgroup / (WORKERS_M * WORKERS_N);
Sums sums[FRAGMENTS_M][FRAGMENTS_N];

// Subgroups take turns along the rows, so that a round of results is a run of whole rows.
uint a_fragment_start(int i) { return (i * WORKERS_M + worker.x) * MATRIX_M; }
uint b_fragment_start(int j) { return (worker.y * FRAGMENTS_N + j) * MATRIX_N; }
uint run_start(int run) { return (slice * RUNS + run) * RUN; }

#define PICK(a, b) a
#include "kernels/matmul/cooperative_factor.glsl"
#undef PICK
#define PICK(a, b) b
#include "kernels/matmul/cooperative_factor.glsl"
#undef PICK

void fetch_step(int slot, uint k) {
  a_fetch_step(slot, k);
  b_fetch_step(slot, k);
}

void multiply_matrices(int slot, uint base, int run, int matrix) {
  Left a[FRAGMENTS_M];
  Right b;
  REPEAT(i, FRAGMENTS_M, a[i] = a_fragment(slot, base, run, matrix, i));
  REPEAT(j, FRAGMENTS_N, {
    b = b_fragment(slot, base, run, matrix, j);
    REPEAT(i, FRAGMENTS_M, sums[i][j] = coopMatMulAdd(a[i], b, sums[i][j]));
  });
}

// Multiplies the step from `k`, which is number `index` in the loop. NVIDIA's compiler sinks loads
// as far as it can, so they come before the barrier. It copies every sum that a branch may leave
// alone, so steps past the end are multiplied too, as zeros.
void take_step(int index, uint k) {
  const int slot = index % SLOTS;
  const uint base = index % BUFFERS * BUFFER_CHUNKS;
  a_share_slab(slot, base);
  b_share_slab(slot, base);
  if (ONE_LOOP == 0 || index + AHEAD < UNROLL) {
    fetch_step((index + AHEAD) % SLOTS, k + AHEAD * TILE_K);
  }
#if BUFFER_CHUNKS > 0
  barrier();
#endif
  REPEAT(run, RUNS, REPEAT(matrix, MATRICES, multiply_matrices(slot, base, run, matrix)));
#if BUFFER_CHUNKS > 0 && BUFFERS == 1
  barrier();
#endif
}

void multiply_tile() {
#if AHEAD > 0
  REPEAT(slot, AHEAD, if (slot < UNROLL) fetch_step(slot, k_begin + slot * TILE_K));
#endif
  const Sums zero = Sums(0.0);
  REPEAT(i, FRAGMENTS_M, REPEAT(j, FRAGMENTS_N, sums[i][j] = zero));
  uint k = k_begin;
  [[dont_unroll]] do {
    REPEAT(index, UNROLL, take_step(index, k + index * TILE_K));
    k += UNROLL * TILE_K;
  } while (ONE_LOOP == 0 && k < k_end);
}

#if DIRECT_RESULTS
#include "kernels/matmul/direct_results.glsl"
#else
#include "kernels/matmul/staged_results.glsl"
#endif

void kernel(uint workgroup) {
  if (!find_tile(workgroup)) return;
  // A small tile is all latency, so what its stores need is fetched first.
  if (FETCHES_FIRST) fetch_round(0);
  multiply_tile();
  store_tile();
}
