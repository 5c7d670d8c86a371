// Where a convolution's taps fall in the image, and what they read there. The accessor's axes are
// the group, the image, the channel, z, y and x.

// Takes a pixel's coordinates off an index over [..., z, y, x] of the grid.
uvec3 peel_pixel(inout uint index) {
  uvec3 pixel = uvec3(peel(index, grid_width), 0, 0);
#if SPATIAL_DIMS > 1
  pixel.y = peel(index, grid_height);
#endif
#if SPATIAL_DIMS > 2
  pixel.z = peel(index, grid_depth);
#endif
  return pixel;
}

// The coordinates of an index over [z, y, x], which is in range.
uvec3 unravel(uint index, uvec3 sizes) {
  if (SPATIAL_DIMS == 1) return uvec3(index, 0, 0);
  const uint line = index / sizes.x;
  return uvec3(index % sizes.x,
               SPATIAL_DIMS > 2 ? uvec2(line % sizes.y, line / sizes.y) : uvec2(line, 0));
}

// Finds what a tap of a result's pixel reads. False if that is padding, or falls between the pixels
// of a transposed convolution's image. Coordinates below zero wrap, and so fail the same test.
bool find_source(uvec3 pixel, uvec3 tap, out uvec3 source) {
  const uvec3 reach = tap * DILATION;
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

uvec4 fetch_at(uint group, uint image, uint channel, uvec3 at) {
  return image_pack0(image_fetch(group, image, channel, at.z, at.y, at.x))[0];
}

// Padding is loaded from the first pixel and masked, so that no load waits behind a branch.
uvec4 fetch_masked(uint group, uint image, uint channel, uvec3 pixel, uvec3 tap) {
  uvec3 at;
  const uint mask = find_source(pixel, tap, at) ? ~0u : 0u;
  return fetch_at(group, image, channel, at & mask) & mask;
}
