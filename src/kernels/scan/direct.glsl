// Scans wide matrices straight from memory: threads side by side take neighbouring columns.
#include "kernels/scan/carry.glsl"
// Builds on the carry.
#include "kernels/scan/board.glsl"

void scan_run(uint row, uint end, uint column, uint x, uint y) {
  // Rows past the end load the last one again, so that no branch comes between the loads.
  source_Data data[RUN];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    data[i] = source_fetch(min(row + i, height - 1), column);
  }

  // The run is summed by itself, so that a large carry does not round its terms away one by one.
  Partial running[RUN][LANES];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
      running[i][lane] = READ(source, data[i], lane);
      if (i > 0) running[i][lane] = combine(running[i - 1][lane], running[i][lane]);
    }
  }
  Partial above[LANES] = running[RUN - 1];
#if DEEP
  pass_down(above, x, y, height, height);
#else
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    above[lane] = carries[lane].total;
    extend_carry(lane, running[RUN - 1][lane]);
  }
#endif

#if !STORES_TOTALS
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    Results results[LANES];
    [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
      results[lane] = to_results(combine(above[lane], running[i][lane]));
    }
    if (row + i < end) target_write(row + i, column, results);
  }
#endif
}

void kernel(uint workgroup) {
  const uint chunk = take_chunk(workgroup);
  uint y = gl_LocalInvocationIndex;
  const uint x = peel(y, breadth);
  const uint wanted = (workgroup * breadth.x + x) * LANES;
  const uint column = min(wanted, columns - LANES);
  const uint end = min((chunk + 1) * chunk_rows, height);

  resume_chunk(chunk, column, x, y);
  for (uint top = chunk * chunk_rows; top < end; top += depth * RUN) {
    scan_run(top + y * RUN, column == wanted ? end : 0, column, x, y);
    if (ONE_TILE != 0) break;
  }
  finish_chunk(chunk, column, column == wanted && y == 0);
}
