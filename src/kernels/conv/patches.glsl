// An image as a factor of a product, with a row for each pixel of the result.
#include "kernels/conv/geometry.glsl"

// For a whole chunk, masking would cost more than the branch.
uvec4 fetch_tap(uint group, uint image, uint channel, uvec3 pixel, uvec3 tap) {
#if image_WIDTH == 1
  return fetch_masked(group, image, channel, pixel, tap);
#else
  uvec3 at;
  uvec4 chunk = uvec4(0);
  if (find_source(pixel, tap, at)) chunk = fetch_at(group, image, channel, at);
  return chunk;
#endif
}

#if ROWS_OF_TAPS
// Along K are the rows of each channel's window, each extended to whole chunks.
uvec4 fetch_patch(uint group, uint row, uint k) {
  const uvec3 pixel = peel_pixel(row);
  const uvec3 chunks = uvec3((TAPS.x + VECTOR - 1) / VECTOR, TAPS.yz);
  const uint channel = k / VECTOR / (chunks.x * chunks.y * chunks.z);
  uvec3 tap = unravel(k / VECTOR % (chunks.x * chunks.y * chunks.z), chunks);
  tap.x = chunks.x > 1 ? tap.x * VECTOR : 0;
  uvec4 chunk = uvec4(0);
  REPEAT(i, VECTOR, {
    if (i < TAPS.x && tap.x + i < TAPS.x) {
      insert_element(chunk, i, fetch_tap(group, row, channel, pixel, tap + uvec3(i, 0, 0)));
    }
  });
  return chunk;
}
#else
// Along K are the channels of each tap in turn.
uvec4 fetch_patch(uint group, uint row, uint k) {
  const uvec3 pixel = peel_pixel(row);
  const uint channel = peel(k, inputs);
  return fetch_tap(group, row, channel, pixel, unravel(k, TAPS));
}
#endif
