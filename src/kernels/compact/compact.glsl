// A workgroup takes a tile of the mask. It either counts the true elements, or lists them after
// those of the tiles before.
const uint kTile = THREADS * RUN;

shared uint totals[2][THREADS];
shared uint found[kTile];

// Bit i says whether element first + i is true.
uint read_flags(uint first) {
  uint flags = 0;
  if (first + RUN <= elements) {
    const wide_Data data = wide_fetch(first);
    [[unroll]] for (int i = 0; i < RUN; ++i)
      flags |= uint(wide_value0(data, i)) << i;
  } else {
    for (uint i = 0; first + i < elements; ++i) flags |= uint(single_read(first + i)) << i;
  }
  return flags;
}

// The sum of `own` over the threads before this one, and over all of them.
uint sum_before(uint own, out uint total) {
  const uint thread = gl_LocalInvocationIndex;
  uint sum = own;
  uint side = 0;
  barrier();
  for (uint step = 1; step < THREADS; step *= 2, side ^= 1) {
    totals[side][thread] = sum;
    barrier();
    if (thread >= step) sum += totals[side][thread - step];
  }
  totals[side][thread] = sum;
  barrier();
  total = totals[side][THREADS - 1];
  return sum - own;
}

#define EMIT(place, value) target_write(place, Results[1](Results(value)))

#if !ONLY_COUNTS
// The true elements in the first `count` tiles.
uint found_in(uint count, uint in_own_tile) {
#if ONE_TILE
  return count * in_own_tile;
#elif SCANNED
  return count > 0 ? counts_read(count - 1) : 0;
#else
  uint sum = 0;
  for (uint tile = gl_LocalInvocationIndex; tile < count; tile += THREADS) sum += counts_read(tile);
  sum_before(sum, sum);
  return sum;
#endif
}
#endif

void kernel(uint tile) {
  const uint thread = gl_LocalInvocationIndex;
  const uint first = tile * kTile + thread * RUN;
  uint flags = read_flags(first);
  uint count;
  uint next = sum_before(bitCount(flags), count);
#if ONLY_COUNTS
  if (thread == 0) EMIT(tile, int(count));
#else
  for (; flags != 0; flags &= flags - 1) found[next++] = first + findLSB(flags);
  const uint start = found_in(tile, count);
  barrier();
  const uint listed = min(count, wanted - min(start, wanted));
  for (uint first = thread; first < listed; first += 4 * THREADS) {
    source_Data data[4];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      data[i] = source_fetch(found[min(first + i * THREADS, listed - 1)]);
    }
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint at = first + i * THREADS;
      if (at < listed) EMIT(start + at, source_value0(data[i], 0));
    }
  }
  const uint spare = found_in(tiles, count) + tile * THREADS + thread;
  for (uint place = spare; place < wanted; place += tiles * THREADS)
    EMIT(place, DECODE(uvec2(~0u)));
#endif
}
