// Merges the splits that another launch left. A thread has four elements of the result.
#include "kernels/attention/finish.glsl"

void kernel(uint workgroup) {
  const uint at = workgroup * THREADS + gl_LocalInvocationIndex;
  const uint line = at / (VALUE / 4);
  if (line < lines) merge_splits(line / rows, splits.x, line % rows, at % (VALUE / 4) * 4);
}
