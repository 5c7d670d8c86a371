// Loads and stores rows of the operands, in chunks of up to 16 bytes.

#include "kernels/repeat.glsl"

// A loop that holds a shuffle must be a REPEAT instead.
#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

// Defines a function that gives the bits of CHUNK elements of a row of `size`. A chunk that starts
// past the end is some other chunk, since a branch or a select here would wait for the load.
// The preprocessor picks the way: NVIDIA's compiler stops unrolling in a large shader, and counts
// dead code too.
#define CHUNK_LOADER(name, x, size) LOADER_BY(x##_WIDTH, name, x, size)
#define LOADER_BY(width, name, x, size) LOADER_PASTED(width, name, x, size)
#define LOADER_PASTED(width, name, x, size) LOADER_##width(name, x, size)
#define LOADER_4(name, x, size) LOADER_8(name, x, size)
#define LOADER_8(name, x, size)                                                             \
  uvec4 name(uint batch, uint row, uint dim) {                                              \
    return x##_pack0(x##_fetch(batch, row, PADDED == 0 ? dim : min(dim, size - CHUNK)))[0]; \
  }
#define LOADER_1(name, x, size)                                                         \
  uvec4 name(uint batch, uint row, uint dim) {                                          \
    uvec4 chunk = uvec4(0);                                                             \
    EACH (i, CHUNK) {                                                                   \
      const uint bits = x##_pack0(x##_fetch(batch, row, min(dim + i, size - 1)))[0][0]; \
      chunk[i * BITS / 32] |= (dim + i < size ? bits : 0u) << i * BITS % 32;            \
    }                                                                                   \
    return chunk;                                                                       \
  }

uvec4 chunk_or_zeros(bool is_inside, uvec4 chunk) { return mix(uvec4(0), chunk, bvec4(is_inside)); }

// Elements 4 * quad to 4 * quad + 3 of a chunk.
vec4 decode_quad(uvec4 chunk, uint quad) {
#if BITS == 32
  return uintBitsToFloat(chunk);
#else
  const uint low = chunk[2 * quad], high = chunk[2 * quad + 1];
#if BFLOAT16
  return uintBitsToFloat(uvec4(low << 16, low & 0xffff0000u, high << 16, high & 0xffff0000u));
#elif HAS_FLOAT16
  return vec4(unpackFloat2x16(low), unpackFloat2x16(high));
#else
  return vec4(decode_float16(uvec2(low & 0xffff, 0)), decode_float16(uvec2(low >> 16, 0)),
              decode_float16(uvec2(high & 0xffff, 0)), decode_float16(uvec2(high >> 16, 0)));
#endif
#endif
}

// Defines a function that writes four elements of a row of `size`.
#define QUAD_WRITER(name, x, size)                                                     \
  void name(uint batch, uint row, uint dim, vec4 quad) {                               \
    [[unroll]] for (uint i = 0; i < 4; i += x##_WIDTH) {                               \
      Results results[x##_WIDTH];                                                      \
      [[unroll]] for (uint j = 0; j < x##_WIDTH; ++j) { results[j].r0 = quad[i + j]; } \
      if (PADDED == 0 || dim + i < size) x##_write(batch, row, dim + i, results);      \
    }                                                                                  \
  }
