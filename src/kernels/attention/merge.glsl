// Merges the splits of one row, always in the same order. Each split left its own result as a
// value, and its top and sum in `shares`.
#include "kernels/attention/softmax.glsl"
// Builds on the softmax.
#include "kernels/attention/slots.glsl"

const uint kUnroll = 4;

void kernel(uint workgroup) {
  const uint batch = workgroup / rows, row = workgroup % rows;
  const uint dim = gl_LocalInvocationIndex % LANES * CHUNK;

  Running running = no_scores();
  for (uint first = gl_LocalInvocationIndex / LANES; first < splits; first += kUnroll * kSlots) {
    uvec4 means[kUnroll];
    vec2 share[kUnroll];
    [[unroll]] for (uint i = 0; i < kUnroll; ++i) {
      const uint split = first + i * kSlots, slab = batch * splits + split;
      means[i] = value_chunk(slab, row, dim, split < splits);
      share[i] = vec2(kNoTop, 0);
      if (split < splits) share[i] = uintBitsToFloat(load64(element(shares, slab * rows + row, 8)));
    }
    float top = running.top;
    [[unroll]] for (uint i = 0; i < kUnroll; ++i)
      top = max(top, share[i].x);
    raise_top(running, top);
    [[unroll]] for (uint i = 0; i < kUnroll; ++i) {
      accumulate(running, share[i].y * weight(share[i].x, top), means[i]);
    }
  }
  finish_slots(batch, row, running);
}
