// Merges pairs of sorted runs. A workgroup makes one tile of the result.
#include "kernels/sort/board.glsl"

// For each end of the tile, bounds on how many items of the first run come before it.
shared uint least[2];
shared uint most[2];

// Narrows those until they meet. Several threads probe at once, since each step waits for memory.
void find_splits(uint a, uint a_count, uint b, uint b_count, uvec2 ends) {
  const uint side = gl_LocalInvocationIndex % 2;
  const uint probe = gl_LocalInvocationIndex / 2;
  const uint skipped = side == 0 ? ends.x : ends.y;
  if (probe == 0) {
    least[side] = skipped - min(skipped, b_count);
    most[side] = min(skipped, a_count);
  }
  barrier();
  for (uint doubt = b_count; doubt > 0; doubt /= PROBES + 1) {
    const uint i = least[side] + (probe + 1) * ((most[side] - least[side]) / (PROBES + 1) + 1) - 1;
    const bool probes = probe < PROBES && i < most[side];
    barrier();
    if (probes) {
      const Item other = load_item(items_in, b + skipped - 1 - i);
      if (precedes(load_item(items_in, a + i), other)) {
        atomicMax(least[side], i + 1);
      } else {
        atomicMin(most[side], i);
      }
    }
    barrier();
  }
}

void kernel(uint row) {
  const uint thread = gl_LocalInvocationIndex;
  const uint first = peel(row, tiles) * kTile;
  const uint skipped = first & (2 * run_length - 1);
  const uint pair = first - skipped;
  // Nothing past the first `wanted` of a run is ever read.
  const uint a_count = min(min(run_length, from_length - pair), wanted);
  const uint b_count =
      min(min(run_length, from_length - min(pair + run_length, from_length)), wanted);
  const uint total = min(a_count + b_count, wanted);
  if (skipped >= total) return;
  const uint count = min(kTile, total - skipped);

  const uint a = row * from_length + pair;
  find_splits(a, a_count, a + run_length, b_count, uvec2(skipped, skipped + count));
  const uint middle = least[1] - least[0];
  const uint from_a = a + least[0];
  const uint from_b = a + run_length + skipped - least[0] - middle;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    const uint at = min(thread + i * THREADS, count - 1);
    cell[i] = load_item(items_in, (at < middle ? from_a : from_b) + at);
  }
  [[unroll]] for (uint i = 0; i < RUN; ++i)
    BOARD(thread + i * THREADS) = cell[i];
  barrier();
  merge_into_cell(0, middle, count, min(thread * RUN, count));
  barrier();
  post_cell();
  barrier();
  for (uint i = thread; i < count; i += THREADS) emit(row, first + i, BOARD(i));
}
