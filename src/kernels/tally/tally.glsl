// Workgroups stride over the terms. Each keeps the first bins that it meets in shared memory, so
// that a bin which most terms go to does not make them all take turns.
#if WIDE_ATOMICS
#extension GL_EXT_shader_atomic_int64 : require
layout(buffer_reference, std430, buffer_reference_align = 8) buffer Wide { uint64_t bits; };
#endif

const uint kNobody = ~0u;

shared uint owners[CACHED_BINS];
shared uint cached[WORDS][CACHED_BINS];

// The carry out of the low word follows from what that held.
#define COMBINE(low, high, term)                              \
  const uint before = ATOMIC(low, term.x);                    \
  const uint above = term.y + uint(before + term.x < before); \
  if (WORDS == 2 && above != 0) ATOMIC(high, above);

void combine_in_memory(uint bin, uvec2 term) {
  // Most terms are below a maximum, and a load is cheaper than an atomic. A stale one is only
  // lower.
  if (IS_MAX != 0 && load32(element(bins, bin, 4)).x >= term.x) return;
#if WIDE_ATOMICS
  atomicAdd(Wide(element(bins, bin, 8)).bits, packUint2x32(term));
#else
  COMBINE(Bits32(element(bins, bin * WORDS, 4)).bits,
          Bits32(element(bins, bin * WORDS + 1, 4)).bits, term)
#endif
}

void take_in(uint bin, uvec2 term) {
  const uint line = bin % CACHED_BINS;
  const uint owner = ALL_CACHED != 0 ? bin : atomicCompSwap(owners[line], kNobody, bin);
  if (owner == bin || owner == kNobody) {
    COMBINE(cached[0][line], cached[WORDS - 1][line], term)
  } else {
    combine_in_memory(bin, term);
  }
}

void kernel(uint workgroup) {
  const uint thread = gl_LocalInvocationIndex;
  for (uint line = thread; line < CACHED_BINS; line += THREADS) {
    owners[line] = ALL_CACHED != 0 ? line : kNobody;
    cached[0][line] = cached[WORDS - 1][line] = 0;
  }
  barrier();
  const uint tile = THREADS * RUN;
  for (uint first = workgroup * tile + thread; first < elements; first += WORKGROUPS * tile) {
    keys_Data keys[RUN];
    terms_Data terms[RUN];
    [[unroll]] for (uint i = 0; i < RUN; ++i) {
      keys[i] = keys_fetch(min(first + i * THREADS, elements - 1));
      terms[i] = terms_fetch(min(first + i * THREADS, elements - 1));
    }
    [[unroll]] for (uint i = 0; i < RUN; ++i) {
      const uint bin = keys_value0(keys[i], 0);
      const uvec2 term = terms_pack0(terms[i])[0].xy;
      const bool is_nothing = term.x == 0 && (WORDS == 1 || term.y == 0);
      if (first + i * THREADS < elements && bin < bin_count && !is_nothing) take_in(bin, term);
    }
  }
  barrier();
  for (uint line = thread; line < CACHED_BINS; line += THREADS) {
    const uvec2 total = uvec2(cached[0][line], cached[WORDS - 1][line]);
    if (total != uvec2(0)) combine_in_memory(owners[line], total);
  }
}
