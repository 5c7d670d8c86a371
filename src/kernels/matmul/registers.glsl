// The portable product. Each step widens a slab of both factors into shared memory, and each thread
// sums a block of results in registers while the next slab is on its way.
#include "kernels/matmul/factors.glsl"

// Shared memory is read in groups: the sums that fill a uvec4.
#define GROUP (ELEMENT_BITS == 64 ? 2 : 4)
#define BLOCK_M (TILE_M / WORKERS_M)
#define BLOCK_N (TILE_N / WORKERS_N)
#define WORKERS (WORKERS_M * WORKERS_N)

// A slab has a line of groups for each k. One more group spreads transposing stores over the banks.
const uvec2 LINE = TILE / GROUP + 1;
const uvec2 SLAB = uvec2(0, LINE[A] * TILE_K);
shared uvec4 groups[max((LINE[A] + LINE[B]) * TILE_K, (SLICES - 1) * TILE_M * TILE_N / GROUP)];

uvec4 held[2][MOST_THREAD_CHUNKS];
Sum sums[BLOCK_M][BLOCK_N];

// A thread's groups are a workgroup's width apart, so that neighbours read neighbouring groups.
uvec2 worker = uvec2(thread % WORKERS / WORKERS_N, thread % WORKERS_N);
uint slice = thread / WORKERS;

Sum member(uvec4 group, int i) {
  return decode_sum(GROUP == 2 ? field64(group, i % 2) : field32(group, i));
}

uvec4 group_of(Sum members[GROUP]) {
#if ELEMENT_BITS == 64
  return uvec4(encode_sum(members[0]), encode_sum(members[1]));
#else
  return uvec4(encode_sum(members[0]).x, encode_sum(members[1]).x, encode_sum(members[2]).x,
               encode_sum(members[3]).x);
#endif
}

void fetch_slab(int side, uint k) {
  [[unroll]] for (uint i = 0; i < MOST_THREAD_CHUNKS; ++i) {
    const uvec2 at = chunk_start(side, i);
    if (has_chunk(side, i)) held[side][i] = fetch_chunk(side, at.x, k + at.y);
  }
}

void share_chunk(int side, uvec2 at, uvec4 chunk) {
  const uint first = SLAB[side] + at.y * LINE[side] + at.x / GROUP;
  if (ALONG_K[side]) {
    [[unroll]] for (int i = 0; i < VECTOR; ++i) {
      const uvec2 bits = encode_sum(element_of(chunk, i));
      const uint word = at.x % GROUP * (4 / GROUP);
      groups[first + i * LINE[side]][word] = bits.x;
      if (GROUP == 2) groups[first + i * LINE[side]][word + 1] = bits.y;
    }
    return;
  }
  [[unroll]] for (int g = 0; g < VECTOR / GROUP; ++g) {
    Sum members[GROUP];
    [[unroll]] for (int i = 0; i < GROUP; ++i) { members[i] = element_of(chunk, g * GROUP + i); }
    groups[first + g] = group_of(members);
  }
}

void share_slab(int side) {
  [[unroll]] for (uint i = 0; i < MOST_THREAD_CHUNKS; ++i) {
    if (has_chunk(side, i)) share_chunk(side, chunk_start(side, i), held[side][i]);
  }
}

void multiply_line(uint k) {
  uvec4 a[BLOCK_M / GROUP];
  uvec4 b[BLOCK_N / GROUP];
  [[unroll]] for (int g = 0; g < BLOCK_M / GROUP; ++g) {
    a[g] = groups[SLAB[A] + k * LINE[A] + g * WORKERS_M + worker[A]];
  }
  [[unroll]] for (int g = 0; g < BLOCK_N / GROUP; ++g) {
    b[g] = groups[SLAB[B] + k * LINE[B] + g * WORKERS_N + worker[B]];
  }
  [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {
    [[unroll]] for (int j = 0; j < BLOCK_N; ++j) {
      accumulate(sums[i][j], member(a[i / GROUP], i % GROUP), member(b[j / GROUP], j % GROUP));
    }
  }
}

// Where a slice after the first leaves a group of its sums.
uint handed_over(uint from, int i, int j) {
  return (((from - 1) * BLOCK_M + i) * (BLOCK_N / GROUP) + j / GROUP) * WORKERS + thread % WORKERS;
}

// Leaves the sums of all slices with the first.
void add_slices() {
  if (slice > 0) {
    [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {
      [[unroll]] for (int j = 0; j < BLOCK_N; j += GROUP) {
        Sum members[GROUP];
        [[unroll]] for (int e = 0; e < GROUP; ++e) { members[e] = sums[i][j + e]; }
        groups[handed_over(slice, i, j)] = group_of(members);
      }
    }
  }
  barrier();
  if (slice > 0) return;
  for (uint from = 1; from < SLICES; ++from) {
    [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {
      [[unroll]] for (int j = 0; j < BLOCK_N; j += GROUP) {
        const uvec4 group = groups[handed_over(from, i, j)];
        [[unroll]] for (int e = 0; e < GROUP; ++e) {
          sums[i][j + e] = add(sums[i][j + e], member(group, e));
        }
      }
    }
  }
}

void store_block() {
  [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {
    [[unroll]] for (int j = 0; j < BLOCK_N; j += out_WIDTH) {
      const uvec2 group = uvec2(i, j) / GROUP * uvec2(WORKERS_M, WORKERS_N) + worker;
      const uvec2 at = corner + group * GROUP + uvec2(i, j) % GROUP;
      Results results[out_WIDTH];
      [[unroll]] for (int e = 0; e < out_WIDTH; ++e) { results[e].r0 = sums[i][j + e]; }
      if (at.x < rows && at.y < columns) out_write(batch, at.x, at.y, part, results);
    }
  }
}

void kernel(uint workgroup) {
  if (!find_tile(workgroup)) return;
  [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {
    [[unroll]] for (int j = 0; j < BLOCK_N; ++j) { sums[i][j] = ZERO; }
  }
  fetch_slab(A, k_begin);
  fetch_slab(B, k_begin);
  for (uint k = k_begin; k < k_end; k += TILE_K) {
    share_slab(A);
    share_slab(B);
    barrier();
    fetch_slab(A, step_start(k + TILE_K));
    fetch_slab(B, step_start(k + TILE_K));
    [[unroll]] for (uint line = 0; line < TILE_K / SLICES; ++line) {
      multiply_line(slice * (TILE_K / SLICES) + line);
    }
    barrier();
  }
  if (SLICES > 1) add_slices();
  if (slice == 0) store_block();
}
