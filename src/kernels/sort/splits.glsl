// Finds the items of a pair of sorted runs that merge into one tile of TILE.

// The tile, as a stretch of the pair's merged items.
struct Stretch {
  uint first;    // in the row
  uint skipped;  // in the pair
  uint count;
  uint a;  // where the first run starts in the buffer
  uint a_count;
  uint b_count;
};

// Leaves the row in `workgroup`. Nothing past the first `wanted` of a run is ever read.
Stretch take_stretch(inout uint workgroup) {
  Stretch s;
  s.first = peel(workgroup, tiles) * TILE;
  s.skipped = s.first & (2 * run_length - 1);
  const uint left = from_length - (s.first - s.skipped);
  s.a = (workgroup + 1) * from_length - left;
  s.a_count = min(min(run_length, left), wanted);
  s.b_count = min(min(run_length, left - min(run_length, left)), wanted);
  const uint total = min(s.a_count + s.b_count, wanted);
  s.count = min(TILE, total - min(s.skipped, total));
  return s;
}

shared uint least[2];
shared uint most[2];

// For each end of the stretch, how many items of the first run come before it. Several threads
// probe at once, since each step waits for memory.
uvec2 find_splits(Stretch s) {
  const uint side = gl_LocalInvocationIndex % 2;
  const uint probe = gl_LocalInvocationIndex / 2;
  const uint skipped = s.skipped + side * s.count;
  if (probe == 0) {
    least[side] = skipped - min(skipped, s.b_count);
    most[side] = min(skipped, s.a_count);
  }
  barrier();
  for (uint doubt = s.b_count; doubt > 0; doubt /= PROBES + 1) {
    const uint i = least[side] + (probe + 1) * ((most[side] - least[side]) / (PROBES + 1) + 1) - 1;
    const bool probes = probe < PROBES && i < most[side];
    barrier();
    if (probes) {
      const Item other = load_item(items_in, s.a + run_length + skipped - 1 - i);
      if (precedes(load_item(items_in, s.a + i), other)) {
        atomicMax(least[side], i + 1);
      } else {
        atomicMin(most[side], i);
      }
    }
    barrier();
  }
  return uvec2(least[0], least[1]);
}
