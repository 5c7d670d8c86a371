// The product of a few rows and a matrix, which memory bounds. Each thread takes some columns of B
// and a slice of K, and issues all of a step's loads before any arithmetic.
#define BRANCH_FREE
#include "kernels/matmul/factors.glsl"

#define BLOCK_N (TILE_N / WORKERS_N)
// A step is this many blocks, each a chunk deep.
#define BLOCKS (TILE_K / (SLICES * VECTOR))

// Subgroups add their own slices when these lie side by side.
#if HAS_SUBGROUPS && ELEMENT_BITS < 64
const uint JOINED = THREADS_ALONG_K[B] && SLICES % SUBGROUP_SIZE == 0 ? SUBGROUP_SIZE : 1;
Sum join(Sum sum) { return JOINED > 1 ? subgroupAdd(sum) : sum; }
#else
const uint JOINED = 1;
Sum join(Sum sum) { return sum; }
#endif

shared Sum partial[SLICES / JOINED][TILE_M * TILE_N];

uint slice = THREADS_ALONG_K[B] ? thread % SLICES : thread / WORKERS_N;
uint worker = THREADS_ALONG_K[B] ? thread / SLICES : thread % WORKERS_N;
Sum sums[TILE_M][BLOCK_N];

uint column_of(int j) { return ALONG_K[B] ? j * WORKERS_N + worker : worker * BLOCK_N + j; }

void multiply_step(uint first) {
  // Chunks that lie across K come as a square, so there are BLOCK_N of them either way.
  uvec4 a[BLOCKS][TILE_M];
  uvec4 b[BLOCKS][BLOCK_N];
  [[unroll]] for (int block = 0; block < BLOCKS; ++block) {
    const uint k = first + (block * SLICES + slice) * VECTOR;
    [[unroll]] for (int j = 0; j < BLOCK_N; ++j) {
      b[block][j] = fetch_chunk(B, column_of(ALONG_K[B] ? j : 0), ALONG_K[B] ? k : k + j);
    }
    [[unroll]] for (int i = 0; i < TILE_M; ++i) { a[block][i] = fetch_chunk(A, i, k); }
  }
  [[unroll]] for (int block = 0; block < BLOCKS; ++block) {
    [[unroll]] for (int e = 0; e < VECTOR; ++e) {
      [[unroll]] for (int j = 0; j < BLOCK_N; ++j) {
        const Sum weight = element_of(b[block][ALONG_K[B] ? j : e], ALONG_K[B] ? e : j);
        [[unroll]] for (int i = 0; i < TILE_M; ++i) {
          accumulate(sums[i][j], element_of(a[block][i], e), weight);
        }
      }
    }
  }
}

void kernel(uint workgroup) {
  if (!find_tile(workgroup)) return;
  [[unroll]] for (int i = 0; i < TILE_M; ++i) {
    [[unroll]] for (int j = 0; j < BLOCK_N; ++j) { sums[i][j] = ZERO; }
  }
  for (uint k = k_begin; k < k_end; k += TILE_K) multiply_step(k);

  [[unroll]] for (int i = 0; i < TILE_M; ++i) {
    [[unroll]] for (int j = 0; j < BLOCK_N; ++j) {
      const Sum sum = join(sums[i][j]);
      if (slice % JOINED == 0) partial[slice / JOINED][i * TILE_N + column_of(j)] = sum;
    }
  }
  barrier();
  for (uint index = thread; index < TILE_M * TILE_N; index += THREADS) {
    Results results[1] = {Results(ZERO)};
    for (uint s = 0; s < SLICES / JOINED; ++s) {
      results[0].r0 = add(results[0].r0, partial[s][index]);
    }
    const uvec2 at = corner + uvec2(index / TILE_N, index % TILE_N);
    if (at.x < rows && at.y < columns) out_write(batch, at.x, at.y, part, results);
  }
}
