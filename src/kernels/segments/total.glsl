// A thread's task, which is one vector of one result, and its running total.
uint row;
uint place;
uint column;
T total[WIDTH];

bool take_task(uint workgroup) {
  row = workgroup * THREADS + gl_LocalInvocationIndex;
  if (row >= tasks) return false;
  column = peel(row, vectors) * WIDTH;
  place = peel(row, count);
  [[unroll]] for (int lane = 0; lane < WIDTH; ++lane)
    total[lane] = IDENTITY;
  return true;
}

// Takes in the elements of an accessor from `first` to `end`, with BATCH loads in flight.
#define TAKE_IN(name, first, end, BATCH)                                   \
  for (uint at = first; at < end; at += BATCH) {                           \
    name##_Data data[BATCH];                                               \
    [[unroll]] for (uint i = 0; i < BATCH; ++i) {                          \
      data[i] = name##_fetch(row, min(at + i, end - 1), column);           \
    }                                                                      \
    [[unroll]] for (uint i = 0; i < BATCH; ++i) {                          \
      [[unroll]] for (int lane = 0; lane < WIDTH; ++lane) {                \
        const T more = COMBINE(total[lane], name##_value0(data[i], lane)); \
        total[lane] = at + i < end ? more : total[lane];                   \
      }                                                                    \
    }                                                                      \
  }

void store_total(uint at) {
  Results results[WIDTH];
  [[unroll]] for (int lane = 0; lane < WIDTH; ++lane)
    results[lane].r0 = total[lane];
  target_write(row, at, column, results);
}
