// What every attention kernel shares: loading chunks, weighing scores and writing results.
//
// A running softmax is a `top` score, the `sum` of the weights of the scores less that top, and the
// `total` of the values so weighted.

// The top before any score. It is finite, so that a score of -inf weighs 0 and not NaN.
const float kNoTop = uintBitsToFloat(0xff7fffffu);

// Without a mask, the scale holds this factor. With one it cannot: masks often hold the least
// finite float, which would overflow.
const float kBitsPerScore = MASKED != 0 ? 1.4426950408889634 : 1.0;

float weight(float score, float top) {
  precise float below = score - top;
  return exp2(below * kBitsPerScore);
}

// Defines a function that gives the bits of `count` elements of a row, each `bits` wide. Zeros lie
// past `size`, and everywhere unless `wanted`.
#define CHUNK_LOADER(name, x, size, count, bits)                          \
  uvec4 name(uint batch, uint row, uint column, bool wanted) {            \
    uvec4 chunk = uvec4(0);                                               \
    [[unroll]] for (uint i = 0; i < count; i += x##_WIDTH) {              \
      if (!wanted || column + i >= size) continue;                        \
      const uvec4 part = x##_pack0(x##_fetch(batch, row, column + i))[0]; \
      if (x##_WIDTH == count) {                                           \
        chunk = part;                                                     \
      } else {                                                            \
        chunk[i * bits / 32] |= part[0] << i * bits % 32;                 \
      }                                                                   \
    }                                                                     \
    return chunk;                                                         \
  }

CHUNK_LOADER(value_chunk, v, value_size, CHUNK, BITS)

// Elements 4 * quad to 4 * quad + 3 of a chunk.
vec4 decode_quad(uvec4 chunk, int quad) {
  vec4 values;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    values[i] = DECODE(BITS == 16 ? field16(chunk, 4 * quad + i) : field32(chunk, i));
  }
  return values;
}

// Writes four elements of a row of the result, or of one split's share of it.
void finish(uint slab, uint row, uint dim, vec4 total, float top, float sum) {
  if (row >= rows) return;
  // As in PyTorch, a row with every key masked is zero.
  const vec4 mean = total * (sum == 0 ? 0.0 : 1.0 / sum);
  [[unroll]] for (uint i = 0; i < 4; i += result_WIDTH) {
    Results results[result_WIDTH];
    [[unroll]] for (uint j = 0; j < result_WIDTH; ++j)
      results[j].r0 = mean[i + j];
    if (dim + i < value_size) result_write(slab, row, dim + i, results);
  }
#if SPLIT
  if (dim == 0) store64(element(shares, slab * rows + row, 8), floatBitsToUint(vec2(top, sum)));
#endif
}
