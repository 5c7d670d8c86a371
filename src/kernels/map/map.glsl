// Each thread takes UNROLL vectors, and loads them all before it stores any.

void kernel(uint workgroup) {
  const uint thread = gl_LocalInvocationIndex;
  const uint vectors = count / wide_WIDTH;
  const uint first = workgroup * (THREADS * UNROLL) + thread;

  wide_Data data[UNROLL];
  [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
    const uint vector = first + i * THREADS;
    if (vector < vectors) data[i] = wide_fetch(vector * wide_WIDTH);
  }
  [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
    const uint vector = first + i * THREADS;
    if (vector < vectors) wide_store(vector * wide_WIDTH, data[i]);
  }
  if (workgroup == 0 && thread < count % wide_WIDTH) single_write(vectors * wide_WIDTH + thread);
}
