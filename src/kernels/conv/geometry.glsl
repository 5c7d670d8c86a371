// Where a convolution's taps fall in the image.

// Takes a pixel's coordinates off an index over [..., z, y, x] of the result.
uvec3 peel_pixel(inout uint index) {
  uvec3 pixel = uvec3(peel(index, result_width), 0, 0);
#if SPATIAL_DIMS > 1
  pixel.y = peel(index, result_height);
#endif
#if SPATIAL_DIMS > 2
  pixel.z = peel(index, result_depth);
#endif
  return pixel;
}

// Finds what a tap of a result's pixel reads. False if that is padding, or falls between the pixels
// of a transposed convolution's image. Coordinates below zero wrap, and so fail the same test.
bool find_source(uvec3 pixel, uint tap_index, out uvec3 source) {
  const uint line = tap_index / TAPS.x;
  const uvec3 tap = uvec3(tap_index % TAPS.x, SPATIAL_DIMS > 1 ? line : 0, 0);
  const uvec3 reach =
      (SPATIAL_DIMS > 2 ? uvec3(tap.x, line % TAPS.y, line / TAPS.y) : tap) * DILATION;
  bool inside = true;
  if (TRANSPOSED) {
    const uvec3 spread = pixel + PADDING - reach;
    source = spread / STRIDE;
    inside = source * STRIDE == spread;
  } else {
    source = pixel * STRIDE - PADDING + reach;
  }
  inside = inside && source.x < image_width;
#if SPATIAL_DIMS > 1
  inside = inside && source.y < image_height;
#endif
#if SPATIAL_DIMS > 2
  inside = inside && source.z < image_depth;
#endif
  return inside;
}
