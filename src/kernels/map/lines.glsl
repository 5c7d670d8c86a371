// Transposes into short lines that are not aligned. A workgroup loads TILE_LINES whole lines across
// their order, and stores them as one flat stretch, which is aligned.

const uint kDepth = THREADS / TILE_LINES;  // how many elements of each line load at once
const uint kLoads = CELLS / THREADS;
const uint kStores = kLoads / wide_WIDTH;

// In the order of the target.
shared uint cells[CELLS];

void load_tile(uint first_line) {
  const uint line = gl_LocalInvocationIndex % TILE_LINES;
  const uint first = gl_LocalInvocationIndex / TILE_LINES;
  // Past an edge, loads repeat the last element: a branch around each would make them take turns.
  source_Data data[kLoads];
  [[unroll]] for (uint i = 0; i < kLoads; ++i) {
    const uint place =
        i < kLoads / 2 ? first + i * kDepth : min(first + i * kDepth, line_length - 1);
    data[i] = source_fetch(min(first_line + line, line_count - 1), place);
  }
  [[unroll]] for (uint i = 0; i < kLoads; ++i) {
    const uint place = first + i * kDepth;
    if (i < kLoads / 2 || place < line_length) {
      cells[line * line_length + place] = source_pack0(data[i])[0].x;
    }
  }
}

Results results_at(uint cell) { return Results(DECODE(uvec2(cells[cell], 0))); }

void kernel(uint workgroup) {
  const uint first_line = workgroup * TILE_LINES;
  load_tile(first_line);
  barrier();

  const uint first = first_line * line_length;
  const uint count = min(line_count - first_line, TILE_LINES) * line_length;
  [[unroll]] for (uint i = 0; i < kStores; ++i) {
    const uint cell = (i * THREADS + gl_LocalInvocationIndex) * wide_WIDTH;
    Results results[wide_WIDTH];
    [[unroll]] for (int lane = 0; lane < wide_WIDTH; ++lane)
      results[lane] = results_at(cell + lane);
    if (cell + wide_WIDTH <= count) wide_write(first + cell, results);
  }
  const uint rest = count / wide_WIDTH * wide_WIDTH + gl_LocalInvocationIndex;
  if (rest < count) single_write(first + rest, Results[1](results_at(rest)));
}
