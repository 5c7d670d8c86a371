// Ends a product whose K was split among workgroups: adds the parts, and stores the results.

// How many parts are in flight at once.
#define UNROLL 8

void kernel(uint workgroup) {
  uint batch = workgroup * THREADS + gl_LocalInvocationIndex;
  if (batch >= vectors) return;
  const uint column = peel(batch, row_vectors) * out_WIDTH;
  const uint row = peel(batch, rows);

  const out_Data data = out_fetch(batch, row, column, 0);
  Results results[out_WIDTH];
  [[unroll]] for (int lane = 0; lane < out_WIDTH; ++lane) { results[lane].r0 = ZERO; }
  for (uint first = 0; first < parts; first += UNROLL) {
    partial_Data terms[UNROLL];
    [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
      terms[i] = partial_fetch(batch, row, column, min(first + i, parts - 1));
    }
    [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
      [[unroll]] for (int lane = 0; lane < out_WIDTH; ++lane) {
        const Sum term = first + i < parts ? partial_value0(terms[i], lane) : ZERO;
        results[lane].r0 = add(results[lane].r0, term);
      }
    }
  }
  out_store(batch, row, column, 0, data, results);
}
