// Convolution of small groups, depthwise above all. Each thread sums one pixel of out_WIDTH groups.
#include "kernels/conv/geometry.glsl"
#include "kernels/matmul/element.glsl"

// Padding is loaded from the first pixel and masked, so that no load waits behind a branch.
uvec4 fetch_tap(uint group, uint image, uint channel, uvec3 pixel, uint tap) {
  uvec3 at;
  const uint mask = find_source(pixel, tap, at) ? ~0u : 0u;
  at &= mask;
  return image_pack0(image_fetch(group, image, channel, at.z, at.y, at.x))[0] & mask;
}

void kernel(uint workgroup) {
  uint image = workgroup * THREADS + gl_LocalInvocationIndex;
  if (image >= count) return;
  // Neighbouring threads store neighbouring results.
#if !CHANNELS_LAST
  const uint place = peel(image, pixels);
#endif
  const uint channel = DEPTHWISE ? 0 : peel(image, outputs);
  const uint group = peel(image, group_vectors) * out_WIDTH;
#if CHANNELS_LAST
  const uint place = peel(image, pixels);
#endif
  uint rest = place;
  const uvec3 pixel = peel_pixel(rest);

  const out_Data data = out_fetch(group, image, channel, place);
  Results results[out_WIDTH];
  [[unroll]] for (int lane = 0; lane < out_WIDTH; ++lane) { results[lane].r0 = ZERO; }
  for (uint source = 0; source < (DEPTHWISE ? 1 : inputs.x); ++source) {
    TAP_LOOP for (uint tap = 0; tap < TAPS.x * TAPS.y * TAPS.z; ++tap) {
      const uvec4 values = fetch_tap(group, image, source, pixel, tap);
      const uvec4 weights = weight_pack0(weight_fetch(group, channel, source, tap))[0];
      [[unroll]] for (int lane = 0; lane < out_WIDTH; ++lane) {
        accumulate(results[lane].r0, element_of(values, lane), element_of(weights, lane));
      }
    }
  }
  out_store(group, image, channel, place, data, results);
}
