// An image as a factor of a product: a row for each pixel of the result, and along K the channels
// of each tap in turn. The accessor's axes are the group, the image, the channel, z, y and x.
#include "kernels/conv/geometry.glsl"

uvec4 fetch_patch(uint group, uint row, uint k) {
  const uvec3 pixel = peel_pixel(row);
  const uint channel = peel(k, inputs);
  uvec3 at;
  uvec4 piece = uvec4(0);
  if (find_source(pixel, k, at)) {
    piece = image_pack0(image_fetch(group, row, channel, at.z, at.y, at.x))[0];
  }
  return piece;
}
