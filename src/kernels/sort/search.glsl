// One search for each thread. A NaN goes after everything.

void kernel(uint workgroup) {
  uint row = workgroup * THREADS + gl_LocalInvocationIndex;
  if (row >= count) return;
  const uint column = peel(row, columns);
  const T value = wanted_read(row, column);
  uint low = 0;
  for (uint high = sorted_length; low < high;) {
    const uint middle = (low + high) / 2;
    const bool goes_before = GOES_BEFORE(value, sorted_read(row, middle));
    low = goes_before ? low : middle + 1;
    high = goes_before ? middle : high;
  }
  Results results[1];
  results[0].r0 = int(low);
  target_write(row, column, results);
}
