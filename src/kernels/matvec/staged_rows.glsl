// Rows that each workgroup computes for itself, into shared memory: that takes less time than
// waiting for a launch that computes them once. Threads hold their operands in registers, so the
// sums along a row that a norm needs take no further loads.
#include "kernels/repeat.glsl"

row_Data held[ROWS][FETCHES];
Results statistics[ROWS];

uint fetch_start(uint fetch) { return (fetch * THREADS + thread) * row_WIDTH; }

void fetch_rows() {
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {
    [[unroll]] for (uint fetch = 0; fetch < FETCHES; ++fetch) {
      held[i][fetch] = row_fetch(batch, row_at(i), min(fetch_start(fetch), depth - row_WIDTH));
    }
  }
}

// The threads that add their terms by shuffles.
const uint LANES = HAS_SUBGROUPS == 1 ? SUBGROUP_SIZE : 1;
shared float posted[ROWS][THREADS / LANES];

void post(uint i, float total) {
#if HAS_SUBGROUPS
  total = subgroupAdd(total);
#endif
  if (thread % LANES == 0) posted[i][thread / LANES] = total;
}

float posted_total(uint i) {
  float total = posted[i][0];
  for (uint p = 1; p < THREADS / LANES; ++p) total += posted[i][p];
  return total;
}

#define FIND_STATISTIC(index)                                       \
  if (index > 0) barrier();                                         \
  REPEAT(i, ROWS, {                                                 \
    float total = 0;                                                \
    [[unroll]] for (uint fetch = 0; fetch < FETCHES; ++fetch) {     \
      float more = total;                                           \
      [[unroll]] for (int e = 0; e < row_WIDTH; ++e) {              \
        more += row_value##index(held[i][fetch], e, statistics[i]); \
      }                                                             \
      total = fetch_start(fetch) < depth ? more : total;            \
    }                                                               \
    post(i, total);                                                 \
  });                                                               \
  barrier();                                                        \
  [[unroll]] for (uint i = 0; i < ROWS; ++i) { statistics[i].r##index = posted_total(i); }

const uint STAGED_DEPTH = FETCHES * THREADS * row_WIDTH;

#if IN_HALVES
#include "kernels/matvec/halves.glsl"
#else
// A row lies as groups of four elements. The groups of a block are a line apart, so that
// neighbouring threads read neighbouring banks.
const uint LINES = max(DEPTH / 4, 1);
shared vec4 staged[ROWS][LINES][STAGED_DEPTH / 4 / LINES + 1];

void stage(uint i, uint k, float elements[row_WIDTH]) {
  [[unroll]] for (int e = 0; e < row_WIDTH; e += 4) {
    staged[i][(k + e) / 4 % LINES][(k + e) / 4 / LINES] =
        vec4(elements[e], elements[e + 1], elements[e + 2], elements[e + 3]);
  }
}

float row_element(uint block, uint i, uint k, int e) {
  const vec4 group = staged[i][e / 4][k / 4 / LINES];
  return group[DEPTH < 4 ? k % 4 : e % 4];
}
#endif

void stage_fetch(uint i, uint fetch) {
  float elements[row_WIDTH];
  [[unroll]] for (int e = 0; e < row_WIDTH; ++e) {
    elements[e] = last_row_value(held[i][fetch], e, statistics[i]);
  }
  stage(i, fetch_start(fetch), elements);
}

void stage_rows() {
  EACH_STATISTIC(FIND_STATISTIC)
  REPEAT(i, ROWS, REPEAT(fetch, FETCHES, stage_fetch(i, fetch)));
  barrier();
}

void fetch_row_block(uint block, uint i, uint k) {}
