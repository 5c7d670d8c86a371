// Passes totals down a tile through shared memory. Thread (x, y) has RUN rows, from row y * RUN.

// Two sides, so that one barrier a step is enough.
shared Partial board[2][LANES][THREADS];
uint side = 0;

void post(Partial values[LANES]) {
  side ^= 1;
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    board[side][lane][gl_LocalInvocationIndex] = values[lane];
  }
  barrier();
}

// Turns the total of each thread's run into the total of all rows above that run, and moves the
// carry past the tile. The run's last row has `reach` rows of its matrix above it, and no row has
// `most_reach`.
void pass_down(inout Partial values[LANES], uint x, uint y, uint reach, uint most_reach) {
  const uint thread = gl_LocalInvocationIndex;
  post(values);
  for (uint step = 1; step < depth && step * RUN < most_reach; step *= 2) {
    if (step <= y && step * RUN <= reach) {
      [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
        values[lane] = combine(board[side][lane][thread - step * breadth.x], values[lane]);
      }
    }
    post(values);
  }
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    values[lane] = after_carry(lane, y > 0 ? board[side][lane][thread - breadth.x] : nothing());
    extend_carry(lane, board[side][lane][(depth - 1) * breadth.x + x]);
  }
}

// Starts a chunk with the total of those above it as the carry.
void resume_chunk(uint chunk, uint column, uint x, uint y) {
  start_chunk(chunk, column);
#if GATHERED > 0
  gather(chunk, column, y);
  Partial totals[LANES] = gathered_total(chunk, y);
  pass_down(totals, x, y, ~0u, ~0u);
#endif
}
