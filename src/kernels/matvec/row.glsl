// The sums along each row that its elements need, as under a norm. Every workgroup finds them for
// itself, which takes less time than waiting for a launch that finds them once.

Results statistics[ROWS];

#if HAS_STATISTICS
#if HAS_SUBGROUPS
const uint ROW_THREADS = THREADS;
const uint POSTERS = ROW_THREADS / SUBGROUP_SIZE;
shared float posted[ROWS][POSTERS];

// Gives every thread the totals of all.
void add_across_threads(inout float totals[ROWS]) {
  [[unroll]] for (uint i = 0; i < ROWS; ++i) { totals[i] = subgroupAdd(totals[i]); }
  if (POSTERS == 1) return;
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {
    if (thread % SUBGROUP_SIZE == 0) posted[i][thread / SUBGROUP_SIZE] = totals[i];
  }
  barrier();
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {
    totals[i] = posted[i][0];
    [[unroll]] for (uint p = 1; p < POSTERS; ++p) { totals[i] += posted[i][p]; }
  }
}
#else
const uint ROW_THREADS = THREADS;
shared float posted[THREADS];

float add_across_threads(float total) {
  const uint kRadix = 16;
  posted[thread] = total;
  barrier();
  total = 0;
  for (uint p = thread % kRadix; p < THREADS; p += kRadix) total += posted[p];
  barrier();
  posted[thread] = total;
  barrier();
  total = 0;
  for (uint p = 0; p < kRadix; ++p) total += posted[p];
  barrier();
  return total;
}

void add_across_threads(inout float totals[ROWS]) {
  [[unroll]] for (uint i = 0; i < ROWS; ++i) { totals[i] = add_across_threads(totals[i]); }
}
#endif

#define FIND_STATISTIC(index)                                                            \
  {                                                                                      \
    float totals[ROWS];                                                                  \
    [[unroll]] for (uint i = 0; i < ROWS; ++i) { totals[i] = 0; }                        \
    for (uint first = 0; first < depth; first += ROW_THREADS * term_WIDTH) {             \
      const uint k = first + thread % ROW_THREADS * term_WIDTH;                          \
      [[unroll]] for (uint i = 0; i < ROWS; ++i) {                                       \
        const term_Data data = term_fetch(batch, row_at(i), min(k, depth - term_WIDTH)); \
        float total = totals[i];                                                         \
        [[unroll]] for (int e = 0; e < term_WIDTH; ++e) {                                \
          total += term_value##index(data, e, statistics[i]);                            \
        }                                                                                \
        totals[i] = k < depth ? total : totals[i];                                       \
      }                                                                                  \
    }                                                                                    \
    if (index > 0) barrier();                                                            \
    add_across_threads(totals);                                                          \
    [[unroll]] for (uint i = 0; i < ROWS; ++i) { statistics[i].r##index = totals[i]; }   \
  }
#endif

void find_statistics() { EACH_STATISTIC(FIND_STATISTIC) }
