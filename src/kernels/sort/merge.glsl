// Merges pairs of sorted runs. A workgroup makes one tile of the result.
#include "kernels/sort/board.glsl"
#include "kernels/sort/splits.glsl"

void kernel(uint workgroup) {
  const uint thread = gl_LocalInvocationIndex;
  uint row = workgroup;
  const Stretch s = take_stretch(row);
  if (s.count == 0) return;
#if SPLIT_AHEAD
  const uvec2 found = load64(element(splits, workgroup, 8));
#else
  const uvec2 found = find_splits(s);
#endif
  const uint middle = found.y - found.x;
  const uint from_a = s.a + found.x;
  const uint from_b = s.a + run_length + s.skipped - found.y;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    const uint at = min(thread + i * THREADS, s.count - 1);
    cell[i] = load_item(items_in, (at < middle ? from_a : from_b) + at);
  }
  [[unroll]] for (uint i = 0; i < RUN; ++i)
    BOARD(thread + i * THREADS) = cell[i];
  barrier();
  merge_into_cell(0, middle, s.count, min(thread * RUN, s.count));
  barrier();
  post_cell();
  barrier();
  for (uint i = thread; i < s.count; i += THREADS) emit(row, s.first + i, BOARD(i));
}
