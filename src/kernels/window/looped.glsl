// Pools windows of any shape. A team of threads deals out each window's taps and merges the
// results.
#include "kernels/window/pool.glsl"

shared Pooled partials[LANES][THREADS];

Pooled merge(Pooled a, Pooled b) {
  const bool in_order = a.place < b.place;
  Pooled first = in_order ? a : b;
  const Pooled second = in_order ? b : a;
  take(first, second.value, second.place);
  return first;
}

// Leaves the team's results with member 0. Members are `apart` threads apart.
void merge_team(inout Pooled pooled[LANES], uint member, uint apart) {
  const uint thread = gl_LocalInvocationIndex;
  for (uint half_team = team.x / 2; half_team > 0; half_team /= 2) {
    if (member >= half_team && member < 2 * half_team) {
      [[unroll]] for (int lane = 0; lane < LANES; ++lane)
        partials[lane][thread] = pooled[lane];
    }
    barrier();
    if (member < half_team) {
      [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
        pooled[lane] = merge(pooled[lane], partials[lane][thread + half_team * apart]);
      }
    }
  }
}

// Takes tap `tap` of the window, counted in row-major order, if the window has it.
void take_tap(inout Pooled pooled[LANES], Item item, Box window, uint tap) {
  uvec3 steps;
  steps.z = peel(tap, taps_z);
  steps.y = peel(tap, taps_y);
  steps.x = tap;
  const uvec3 at = window.begin + steps * SPATIAL(dilation);
  if (any(greaterThanEqual(at, min(window.end, SPATIAL(input))))) return;
  const source_Data data = source_fetch(item.image, item.channel, at.x, at.y, at.z);
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    take(pooled[lane], source_value0(data, lane), place_of(at));
  }
}

void kernel(uint workgroup) {
  // Neighbouring threads read neighbouring elements: other channels, or other taps of one window.
  const uint teams = divide(THREADS, team);
  const uint thread = gl_LocalInvocationIndex;
  const uint member = CHANNELS_LAST != 0 ? thread / teams : thread & (team.x - 1);
  const uint index =
      workgroup * teams + (CHANNELS_LAST != 0 ? thread & (teams - 1) : divide(thread, team));
  const Item item = find_item(min(index, items - 1));
  const Box window = window_of(item, 0);

  Pooled pooled[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane)
    pooled[lane] = start_pooling(window);
  for (uint tap = member; tap < taps_x.x * taps_y.x * taps_z.x; tap += team.x) {
    take_tap(pooled, item, window, tap);
  }
  merge_team(pooled, member, CHANNELS_LAST != 0 ? teams : 1);
  if (member == 0 && index < items) store_item(item, pooled);
}
