// Each thread gathers one chunk, element by element, and stores it whole. NEIGHBOURS threads in a
// row take the same chunk of neighbouring lines.

void kernel(uint workgroup) {
  const uint index = workgroup * THREADS + gl_LocalInvocationIndex;
  uint group = index / NEIGHBOURS;
  const uint first = peel(group, chunks) * out_WIDTH;
  const uint line = group * NEIGHBOURS + index % NEIGHBOURS;
  if (line >= lines) return;

  Results results[out_WIDTH];
  [[unroll]] for (uint i = 0; i < out_WIDTH; ++i) {
    results[i].r0 = source_read(line, min(first + i, line_length - 1));
    results[i].r0 = first + i < line_length ? results[i].r0 : ZERO;
  }
  out_write(line, first, results);
}
