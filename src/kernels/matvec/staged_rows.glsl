// Rows that each workgroup computes for itself, into shared memory: that takes less time than
// waiting for a launch that computes them once. Threads hold their operands in registers, so the
// sums along a row that a norm needs take no further loads.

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
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {                      \
    float total = 0;                                                \
    [[unroll]] for (uint fetch = 0; fetch < FETCHES; ++fetch) {     \
      float more = total;                                           \
      [[unroll]] for (int e = 0; e < row_WIDTH; ++e) {              \
        more += row_value##index(held[i][fetch], e, statistics[i]); \
      }                                                             \
      total = fetch_start(fetch) < depth ? more : total;            \
    }                                                               \
    post(i, total);                                                 \
  }                                                                 \
  barrier();                                                        \
  [[unroll]] for (uint i = 0; i < ROWS; ++i) { statistics[i].r##index = posted_total(i); }

// A row lies as groups of four elements. The groups of a block are a line apart, so that
// neighbouring threads read neighbouring banks.
const uint LINES = max(DEPTH / 4, 1);
shared vec4 staged[ROWS][LINES][FETCHES * THREADS * row_WIDTH / 4 / LINES + 1];

void stage_rows() {
  EACH_STATISTIC(FIND_STATISTIC)
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {
    [[unroll]] for (uint fetch = 0; fetch < FETCHES; ++fetch) {
      [[unroll]] for (int first = 0; first < row_WIDTH; first += 4) {
        vec4 group;
        [[unroll]] for (int e = 0; e < 4; ++e) {
          group[e] = last_row_value(held[i][fetch], first + e, statistics[i]);
        }
        const uint index = (fetch_start(fetch) + first) / 4;
        staged[i][index % LINES][index / LINES] = group;
      }
    }
  }
  barrier();
}

void fetch_row_block(uint block, uint i, uint k) {}

float row_element(uint block, uint i, uint k, int e) {
  const vec4 group = staged[i][e / 4][k / 4 / LINES];
  return group[DEPTH < 4 ? k % 4 : e % 4];
}
