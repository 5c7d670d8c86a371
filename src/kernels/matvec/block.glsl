// What a thread fetches of a matrix at once: DEPTH elements of each of its team's columns.

const uint CHUNKS = ALONG_K ? COLUMNS : DEPTH;

struct Block {
  uvec4 chunks[CHUNKS];
#if IS_QUANTIZED
  float scales[COLUMNS];
#endif
};

#if MATRICES == 2
#define OF_MATRIX(matrix, first, second) (matrix == 0 ? first : second)
#else
#define OF_MATRIX(matrix, first, second) first
#endif

Block fetch_block(uint matrix, uint k) {
  Block block;
  [[unroll]] for (uint i = 0; i < CHUNKS; ++i) {
    const uint start = first_column + team * COLUMNS;
    const uint column = ALONG_K ? min(start + i, columns - 1) : min(start, columns - COLUMNS);
    const uint at = ELEMENT_BITS == 4 ? k / 2 : ALONG_K ? k : k + i;
    block.chunks[i] = OF_MATRIX(matrix, first_pack0(first_fetch(batch, column, at))[0],
                                second_pack0(second_fetch(batch, column, at))[0]);
#if IS_QUANTIZED
    const uint group = divide(k, group_depth);
    block.scales[i] =
        OF_MATRIX(matrix, first_scale_read(column, group), second_scale_read(column, group));
#endif
  }
  return block;
}

#if IS_QUANTIZED
#include "kernels/codes.glsl"
#endif

// Element `e` of column `j`, short of its scale.
Sum weight_of(Block block, int j, int e) {
#if IS_QUANTIZED
  return decode_code(block.chunks[j], e, ELEMENT_BITS);
#else
  const uvec4 chunk = block.chunks[ALONG_K ? j : e];
  const int i = ALONG_K ? e : j;
#if IS_FLOAT16
  return decode_pair_float16(chunk[i / 2])[i % 2];
#else
  return decode_element(chunk, i);
#endif
#endif
}
