// What both scan kernels share: passing totals down from thread to thread, from tile to tile and
// from chunk to chunk. A thread has LANES columns, and RUN rows of each tile.
//
// Rows past the end hold anything. They only reach later rows, which are never stored.

// The total of the rows above a tile, and what rounding has dropped from it.
struct Carry {
  T total;
  T lost;
};

Carry carries[LANES];

// The carry, followed by x.
T after_carry(int lane, T x) {
#if COMPENSATED
  precise T sum = carries[lane].total + (carries[lane].lost + x);
  return sum;
#else
  return COMBINE(carries[lane].total, x);
#endif
}

// Kahan's sum, since a column may be thousands of tiles long.
void extend_carry(int lane, T x) {
  const T total = after_carry(lane, x);
#if COMPENSATED
  precise T lost = (carries[lane].lost + x) - (total - carries[lane].total);
  carries[lane].lost = abs(lost) < kInfinity ? lost : IDENTITY;
#endif
  carries[lane].total = total;
}

// Splits a workgroup's index into a chunk, which it returns, and a group of columns. Totals are
// taken last to first, so that the next pass starts on what is still in the cache.
uint take_chunk(inout uint workgroup) {
#if STORES_TOTALS
  workgroup = WORKGROUPS - 1 - workgroup;
#endif
  return peel(workgroup, chunks);
}

void start_chunk(uint chunk, uint column, bool in_range) {
  [[unroll]] for (int lane = 0; lane < LANES; ++lane)
    carries[lane] = Carry(IDENTITY, IDENTITY);
#if RESUMES
  if (chunk == 0 || !in_range) return;
  const totals_Data data = totals_fetch(chunk - 1, column);
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    carries[lane].total = totals_value0(data, lane);
  }
#endif
}

void finish_chunk(uint chunk, uint column, bool is_writer) {
#if STORES_TOTALS
  Results results[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane)
    results[lane].r0 = carries[lane].total;
  if (is_writer) totals_write(chunk, column, results);
#endif
}

// Two sides, so that one barrier a step is enough.
shared T board[2][LANES][THREADS];
uint side = 0;

void post(T values[LANES]) {
  side ^= 1;
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    board[side][lane][gl_LocalInvocationIndex] = values[lane];
  }
  barrier();
}

// Turns the total of each thread's run into the total of all rows above that run, and moves the
// carry past the tile. The thread's last row has `reach` rows of its matrix above it, and no row of
// the tile has `most_reach`.
void pass_down(inout T values[LANES], uint x, uint y, uint reach, uint most_reach) {
  const uint thread = gl_LocalInvocationIndex;
  post(values);
  for (uint step = 1; step < depth && step * RUN < most_reach; step *= 2) {
    if (step <= y && step * RUN <= reach) {
      [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
        values[lane] = COMBINE(board[side][lane][thread - step * breadth.x], values[lane]);
      }
    }
    post(values);
  }
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    values[lane] = after_carry(lane, y > 0 ? board[side][lane][thread - breadth.x] : IDENTITY);
    extend_carry(lane, board[side][lane][(depth - 1) * breadth.x + x]);
  }
}
