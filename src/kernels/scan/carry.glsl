// Passes totals down from tile to tile and from chunk to chunk, for each of a thread's LANES
// columns.
//
// Rows past the end hold anything. They only reach later rows, which are never stored.
#include "kernels/scan/partial.glsl"

// The total of the rows above a tile, and what rounding has dropped from it.
struct Carry {
  Partial total;
  T lost;
};

Carry carries[LANES];

// The carry, followed by x.
Partial after_carry(int lane, Partial x) {
#if COMPENSATED
  precise T sum = carries[lane].total + (carries[lane].lost + x);
  return sum;
#else
  return combine(carries[lane].total, x);
#endif
}

void extend_carry(int lane, Partial x) {
  Partial total = after_carry(lane, x);
#if COMPENSATED
  // Kahan's sum, since a column may be a thousand tiles long.
  precise T lost = (carries[lane].lost + x) - (total - carries[lane].total);
  carries[lane].lost = abs(lost) < kInfinity ? lost : IDENTITY;
#elif SCALED
  // Far past any float's range, but safe to add up over a tile of totals.
  total.exponent = clamp(total.exponent, -65536, 65536);
#endif
  carries[lane].total = total;
}

// Splits a workgroup's index into a chunk, which it returns, and a group. Groups vary fastest,
// since they may share rows. Totals are taken last to first, so that the next pass starts on what
// is still in the cache.
uint take_chunk(inout uint workgroup) {
#if STORES_TOTALS
  workgroup = WORKGROUPS - 1 - workgroup;
#endif
  if (STORES_TOTALS + RESUMES == 0) return 0;
  uint chunk = workgroup;
  workgroup = peel(chunk, groups);
  return chunk;
}

void start_chunk(uint chunk, uint column) {
  [[unroll]] for (int lane = 0; lane < LANES; ++lane)
    carries[lane] = Carry(nothing(), IDENTITY);
#if RESUMES && GATHERED == 0
  if (chunk == 0) return;
  const totals_Data data = totals_fetch(chunk - 1, column);
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    carries[lane].total = READ_TOTAL(totals, data, lane);
  }
#endif
}

#if GATHERED > 0
// Thread y's share of the totals of the chunks above this one.
totals_Data gathered[GATHERED];

void gather(uint chunk, uint column, uint y) {
  [[unroll]] for (uint i = 0; i < GATHERED; ++i) {
    gathered[i] = totals_fetch(min(y * GATHERED + i, max(chunk, 1) - 1), column);
  }
}

Partial[LANES] gathered_total(uint chunk, uint y) {
  Partial totals[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    Partial terms[GATHERED];
    [[unroll]] for (uint i = 0; i < GATHERED; ++i) {
      terms[i] = nothing();
      if (y * GATHERED + i < chunk) terms[i] = READ_TOTAL(totals, gathered[i], lane);
    }
    // In pairs, since a running sum of like terms rounds the same way each time.
    [[unroll]] for (uint span = 1; span < GATHERED; span *= 2) {
      [[unroll]] for (uint i = 0; i < GATHERED; i += 2 * span) {
        terms[i] = combine(terms[i], terms[i + span]);
      }
    }
    totals[lane] = terms[0];
  }
  return totals;
}
#endif

void finish_chunk(uint chunk, uint column, bool is_writer) {
#if STORES_TOTALS
  Results results[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    results[lane] = TOTAL_RESULTS(carries[lane].total);
  }
  if (is_writer) totals_write(chunk, column, results);
#endif
}
