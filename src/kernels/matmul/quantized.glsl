// Factor B as codes of CODE_BITS and their scales. A chunk travels as its codes, in x and y, and
// the bits of its scale, in z.
#include "kernels/codes.glsl"

uvec4 fetch_codes(uint column, uint k) {
  return uvec4(codes_pack0(codes_fetch(0, column, k / (8 / CODE_BITS)))[0].xy,
               scale_pack0(scale_fetch(column, divide(k, group_depth)))[0].x, 0);
}

#if ALL_FLOAT16 && HAS_FLOAT16 && CODE_BITS == 4
// float16 arithmetic takes two codes at once, and rounds their products as the other form does.
uvec4 decode_codes(uvec4 raw) {
  f16vec2 pairs[4];
  REPEAT(i, 4, pairs[i] = decode_nibble_pair(raw.x, i) * unpackFloat2x16(raw.z).x);
  return uvec4(packFloat2x16(f16vec2(pairs[0].x, pairs[1].x)),
               packFloat2x16(f16vec2(pairs[2].x, pairs[3].x)),
               packFloat2x16(f16vec2(pairs[0].y, pairs[1].y)),
               packFloat2x16(f16vec2(pairs[2].y, pairs[3].y)));
}
#else
uvec4 decode_codes(uvec4 raw) {
  const float scale = decode_scale(uvec2(raw.z, 0));
  float weights[VECTOR];
  REPEAT(i, VECTOR, weights[i] = decode_code(raw, i, CODE_BITS) * scale);
  uvec4 chunk;
#if ELEMENT_BITS == 16
  REPEAT(word, 4, chunk[word] = encode_pair(weights[2 * word], weights[2 * word + 1]));
#else
  REPEAT(word, 4, chunk[word] = floatBitsToUint(weights[word]));
#endif
  return chunk;
}
#endif
