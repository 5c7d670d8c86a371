// Scans wide matrices straight from memory: threads side by side take neighbouring columns.
#include "kernels/scan/carry.glsl"

void scan_run(uint row, uint end, uint column, uint x, uint y) {
  source_Data data[RUN];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    if (row + i < end) data[i] = source_fetch(row + i, column);
  }

  T above[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    above[lane] = source_value0(data[0], lane);
    [[unroll]] for (uint i = 1; i < RUN; ++i) {
      above[lane] = COMBINE(above[lane], source_value0(data[i], lane));
    }
  }
#if DEEP
  pass_down(above, x, y, height, height);
#else
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    const T total = above[lane];
    above[lane] = carries[lane].total;
    extend_carry(lane, total);
  }
#endif

#if !STORES_TOTALS
  // The run is summed by itself, so that its small terms are not rounded away one by one.
  T running[LANES];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    Results results[LANES];
    [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
      const T value = source_value0(data[i], lane);
      running[lane] = i == 0 ? value : COMBINE(running[lane], value);
      results[lane].r0 = COMBINE(above[lane], running[lane]);
    }
    if (row + i < end) target_write(row + i, column, results);
  }
#endif
}

void kernel(uint workgroup) {
  const uint chunk = take_chunk(workgroup);
  uint y = gl_LocalInvocationIndex;
  const uint x = peel(y, breadth);
  const uint column = (workgroup * breadth.x + x) * LANES;
  const bool in_range = column < columns;
  const uint end = min((chunk + 1) * chunk_rows, height);

  start_chunk(chunk, column, in_range);
  for (uint top = chunk * chunk_rows; top < end; top += depth * RUN) {
    scan_run(top + y * RUN, in_range ? end : 0, column, x, y);
  }
  finish_chunk(chunk, column, in_range && y == 0);
}
