// Each thread takes UNROLL vectors, and loads them all before it stores any.

void kernel(uint workgroup) {
  const uint thread = gl_LocalInvocationIndex;
  const uint vectors = count / wide_WIDTH;
  const uint first = workgroup * (THREADS * UNROLL) + thread;

  if (first < vectors) {
    // Past the end, loads repeat the last vector: a branch around each would make them take turns.
    wide_Data data[UNROLL];
    [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
      data[i] = wide_fetch(min(first + i * THREADS, vectors - 1) * wide_WIDTH);
    }
    [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
      const uint vector = first + i * THREADS;
      if (vector < vectors) wide_store(vector * wide_WIDTH, data[i]);
    }
  }
  if (workgroup == 0 && thread < count % wide_WIDTH) single_write(vectors * wide_WIDTH + thread);
}
