// The product on cooperative matrices of MATRIX_M x MATRIX_N x MATRIX_K, summed in float32.
//
// A factor takes one of two routes. It is staged in shared memory, where all subgroups load it, or
// it is DIRECT: each lane's chunks become its matrix elements as they are. Either way, chunks are
// fetched AHEAD steps before their use.
#include "kernels/matmul/factors.glsl"
#include "kernels/matmul/fragments.glsl"

const uvec2 WORKERS = uvec2(WORKERS_M, WORKERS_N);
const uvec2 MATRIX = uvec2(MATRIX_M, MATRIX_N);
const uvec2 FRAGMENTS = TILE / WORKERS / MATRIX;  // of one subgroup
const uint RUNS = TILE_K / SLICES / RUN;          // of one subgroup in a step

// A staged slab lies as its chunks do. One more chunk in each line avoids bank conflicts.
#define LINES(side) (DIRECT[side] ? 0 : ALONG_K[side] ? TILE[side] : TILE_K)
#define LINE(side) ((ALONG_K[side] ? TILE_K : TILE[side]) / VECTOR + 1)
const uvec2 SLAB = uvec2(0, LINES(A) * LINE(A));
const uint BUFFER = SLAB[B] + LINES(B) * LINE(B);

// Results leave through the same memory, in ROUNDS.
const uint ROUND_ROWS = TILE_M / ROUNDS;
const uint RESULT_LINE = TILE_N / 4 + 1;
shared uvec4 memory[max(BUFFERS * BUFFER, SLICES * ROUND_ROWS * RESULT_LINE)];

uint subgroup = thread / SUBGROUP_SIZE;
uvec2 worker = uvec2(subgroup / WORKERS_N % WORKERS_M, subgroup % WORKERS_N);
uint slice = subgroup / (WORKERS_M * WORKERS_N);

// A direct factor has a chunk for every eight rows or columns of a run.
const uvec2 BANDS = TILE / WORKERS / 8;
const uint MOST_BANDS = max(BANDS[A], BANDS[B]);
uvec4 staged[AHEAD][2][MOST_THREAD_CHUNKS];
uvec4 direct[AHEAD][2][RUNS][MOST_BANDS];
Sums sums[FRAGMENTS[A]][FRAGMENTS[B]];

// Subgroups take turns along the tile, so that a round of results is a run of whole rows.
uint fragment_start(int side, uint i) { return (i * WORKERS[side] + worker[side]) * MATRIX[side]; }
uint run_start(uint run) { return (slice * RUNS + run) * RUN; }

void fetch_staged(int side, uint slot, uint k) {
  if (DIRECT[side]) return;
  [[unroll]] for (uint i = 0; i < MOST_THREAD_CHUNKS; ++i) {
    const uvec2 at = chunk_start(side, i);
    if (has_chunk(side, i)) staged[slot][side][i] = fetch_chunk(side, at.x, k + at.y);
  }
}

void fetch_direct(int side, uint slot, uint run, uint k) {
  if (!DIRECT[side]) return;
  const uint lane = thread % SUBGROUP_SIZE;
  [[unroll]] for (uint band = 0; band < MOST_BANDS; ++band) {
    const uint first = fragment_start(side, band / 2) + band % 2 * 8;
    if (band < BANDS[side]) {
      direct[slot][side][run][band] =
          fetch_chunk(side, first + lane / 4, k + run_start(run) + lane % 4 * VECTOR);
    }
  }
}

void share_chunk(int side, uint slab, uvec2 at, uvec4 chunk) {
  if (!ALONG_K[side]) {
    memory[slab + shared_k(at.y) * LINE(side) + at.x / VECTOR] = chunk;
  } else if (!ANY_DIRECT) {
    memory[slab + at.x * LINE(side) + at.y / VECTOR] = chunk;
  } else {
    // Each word goes where shared_k puts it.
    [[unroll]] for (uint word = 0; word < 4; ++word) {
      memory[slab + at.x * LINE(side) + at.y / RUN * 4 + word][at.y / VECTOR % 4] = chunk[word];
    }
  }
}

void share_slab(int side, uint slot, uint base) {
  if (DIRECT[side]) return;
  [[unroll]] for (uint i = 0; i < MOST_THREAD_CHUNKS; ++i) {
    if (has_chunk(side, i)) {
      share_chunk(side, base + SLAB[side], chunk_start(side, i), staged[slot][side][i]);
    }
  }
}

uint staged_fragment(int side, uint base, uint i, uint k) {
  const uvec2 at = uvec2(fragment_start(side, i), k);
  return base + SLAB[side] + at[ALONG_K[side] ? 0 : 1] * LINE(side) +
         at[ALONG_K[side] ? 1 : 0] / VECTOR;
}

void multiply_run(uint slot, uint base, uint run) {
  [[unroll]] for (uint step = 0; step < RUN / MATRIX_K; ++step) {
    const uint k = run_start(run) + step * MATRIX_K;
    Left a[FRAGMENTS[A]];
    [[unroll]] for (uint i = 0; i < FRAGMENTS[A]; ++i) {
#if A_IS_DIRECT
      a[i] = Left(Half(0.0));
      SET_ELEMENTS(a[i], direct[slot][A][run][2 * i], direct[slot][A][run][2 * i + 1], step)
#else
      coopMatLoad(a[i], memory, staged_fragment(A, base, i, k), LINE(A),
                  ALONG_K[A] ? BY_ROWS : BY_COLUMNS);
#endif
    }
    [[unroll]] for (uint j = 0; j < FRAGMENTS[B]; ++j) {
#if B_IS_DIRECT
      Right b = Right(Half(0.0));
      SET_ELEMENTS(b, direct[slot][B][run][2 * j], direct[slot][B][run][2 * j + 1], step)
#else
      Right b;
      coopMatLoad(b, memory, staged_fragment(B, base, j, k), LINE(B),
                  ALONG_K[B] ? BY_COLUMNS : BY_ROWS);
#endif
      [[unroll]] for (uint i = 0; i < FRAGMENTS[A]; ++i) {
        sums[i][j] = coopMatMulAdd(a[i], b, sums[i][j]);
      }
    }
  }
}

// Multiplies the step from `k`, which is step `index` of the loop, and refills its slot.
void take_step(uint index, uint k) {
  if (index > 0 && !WHOLE_LOOPS && k >= k_end) return;
  const uint slot = index % AHEAD;
  const uint base = (UNROLL % 2 == 0 ? index : k / TILE_K) % BUFFERS * BUFFER;
  const uint next = step_start(k + AHEAD * TILE_K);
  share_slab(A, slot, base);
  share_slab(B, slot, base);
  if (BUFFER > 0) barrier();
  fetch_staged(A, slot, next);
  fetch_staged(B, slot, next);
  [[unroll]] for (uint run = 0; run < RUNS; ++run) {
    multiply_run(slot, base, run);
    fetch_direct(A, slot, run, next);
    fetch_direct(B, slot, run, next);
  }
  if (BUFFER > 0 && BUFFERS == 1) barrier();
}

void multiply_tile() {
  [[unroll]] for (uint i = 0; i < FRAGMENTS[A]; ++i) {
    [[unroll]] for (uint j = 0; j < FRAGMENTS[B]; ++j) { sums[i][j] = Sums(0.0); }
  }
  [[unroll]] for (uint slot = 0; slot < AHEAD; ++slot) {
    [[unroll]] for (int side = A; side <= B; ++side) {
      const uint k = step_start(k_begin + slot * TILE_K);
      fetch_staged(side, slot, k);
      [[unroll]] for (uint run = 0; run < RUNS; ++run) { fetch_direct(side, slot, run, k); }
    }
  }
  // Unrolled by hand. NVIDIA's compiler leaves a loop with a barrier rolled, and then moves every
  // array that the loop's counter indexes from registers to memory.
  for (uint k = k_begin; k < k_end; k += UNROLL * TILE_K) {
    take_step(0, k);
#if UNROLL > 1
    take_step(1, k + TILE_K);
#endif
#if UNROLL > 2
    take_step(2, k + 2 * TILE_K);
#endif
#if UNROLL > 3
    take_step(3, k + 3 * TILE_K);
#endif
  }
}

#include "kernels/matmul/results.glsl"

void kernel(uint workgroup) {
  if (!find_tile(workgroup)) return;
  // A small tile is all latency, so what its stores need is fetched first.
  const bool is_small = ROUNDS == 1 && ROUND_VECTORS <= 2;
  if (is_small) fetch_round(0);
  multiply_tile();
  for (uint round = 0; round < ROUNDS; ++round) {
    if (!is_small) fetch_round(round);
    if (BUFFER > 0 || round > 0) barrier();
    // The sums stay in registers only while every index into them is a constant.
    [[unroll]] for (uint known = 0; known < ROUNDS; ++known) {
      if (known == round) share_round(known);
    }
    barrier();
    store_round(round);
  }
}
