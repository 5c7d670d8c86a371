// The portable product. Each step widens a slab of both factors into shared memory, and each thread
// sums a block of results in registers while the next slab is on its way.
#include "kernels/matmul/tile.glsl"

// Shared memory is read in groups: the sums that fill a uvec4.
#if ELEMENT_BITS == 64
#define GROUP 2
#else
#define GROUP 4
#endif
#define BLOCK_M (TILE_M / WORKERS_M)
#define BLOCK_N (TILE_N / WORKERS_N)
#define WORKERS (WORKERS_M * WORKERS_N)
#define FETCHES_PAST 1

// Holds a step of the factors, and later the sums of the slices.
shared uvec4 memory[SHARED_CHUNKS];

uvec2 worker = uvec2(thread % WORKERS / WORKERS_N, thread % WORKERS_N);
uint slice = thread / WORKERS;
Sum sums[BLOCK_M][BLOCK_N];

#define EACH_SUM(statement)                                     \
  [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {                \
    [[unroll]] for (int j = 0; j < BLOCK_N; ++j) { statement; } \
  }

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

#define PICK(a, b) a
#include "kernels/matmul/register_factor.glsl"
#undef PICK
#define PICK(a, b) b
#include "kernels/matmul/register_factor.glsl"
#undef PICK

void multiply_line(uint k) {
  Sum a[BLOCK_M];
  Sum b[BLOCK_N];
  a_read_line(k, a);
  b_read_line(k, b);
  EACH_SUM(accumulate(sums[i][j], a[i], b[j]));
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
        REPEAT(e, GROUP, members[e] = sums[i][j + e]);
        memory[handed_over(slice, i, j)] = group_of(members);
      }
    }
  }
  barrier();
  if (slice > 0) return;
  for (uint from = 1; from < SLICES; ++from) {
    [[unroll]] for (int i = 0; i < BLOCK_M; ++i) {
      [[unroll]] for (int j = 0; j < BLOCK_N; j += GROUP) {
        const uvec4 group = memory[handed_over(from, i, j)];
        REPEAT(e, GROUP, sums[i][j + e] = add(sums[i][j + e], member(group, e)));
      }
    }
  }
}

uvec2 result_at(int i, int j) {
  return corner + uvec2(a_group_start(i / GROUP) + i % GROUP, b_group_start(j / GROUP) + j % GROUP);
}

// Loads cannot pass stores, so a group of rows fetches together.
void store_rows(int first, int j) {
  out_Data fetched[GROUP];
  REPEAT(i, GROUP, fetched[i] = fetch_for_store(result_at(first + i, j)));
  REPEAT(i, GROUP, {
    Results results[out_WIDTH];
    REPEAT(e, out_WIDTH, results[e].r0 = sums[first + i][j + e]);
    store_if_inside(result_at(first + i, j), fetched[i], results);
  });
}

// Sums the steps from `k` to `end`, of which the first has been fetched.
void multiply_steps(uint k, uint end) {
  EACH_SUM(sums[i][j] = ZERO);
  do {
    a_share_slab();
    b_share_slab();
    // Before the barrier, past which the compiler does not sink them.
    a_fetch_slab(k + TILE_K);
    b_fetch_slab(k + TILE_K);
    barrier();
    REPEAT(line, RUN, multiply_line(slice * RUN + line));
    barrier();
    k += TILE_K;
  } while (k < end);
}

// A sum's error grows with the root of its length, so a long one is a sum of short ones.
void multiply_stretches() {
  Sum totals[BLOCK_M][BLOCK_N];
  EACH_SUM(totals[i][j] = ZERO);
  for (uint k = k_begin; k < k_end; k += STRETCH) {
    multiply_steps(k, min(k + STRETCH, k_end));
    EACH_SUM(totals[i][j] = add(totals[i][j], sums[i][j]));
  }
  EACH_SUM(sums[i][j] = totals[i][j]);
}

void kernel(uint workgroup) {
  if (!find_tile(workgroup)) return;
  a_fetch_slab(k_begin);
  b_fetch_slab(k_begin);
#if STRETCH > 0
  multiply_stretches();
#else
  multiply_steps(k_begin, k_end);
#endif
#if SLICES > 1
  add_slices();
  if (slice > 0) return;
#endif
  REPEAT(g, ROW_GROUPS, REPEAT(v, ROW_VECTORS, store_rows(g * GROUP, v * out_WIDTH)));
}
