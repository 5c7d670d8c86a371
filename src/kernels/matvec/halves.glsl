// 16-bit rows times 4-bit codes, in float16 arithmetic: decoding in float32 takes longer than
// memory does to bring the codes. Only 16 products meet in a float16 sum, which errs by about as
// much as rounding the result does. A power of two for each block of a row keeps those sums in
// range.

// As floats are staged, but with a word's eight elements in each group, paired as its codes are.
shared uvec4 staged[ROWS][4][STAGED_DEPTH / DEPTH + 1];
shared float powers[ROWS][STAGED_DEPTH / DEPTH];

// Four neighbouring threads hold a block. Its largest element is scaled to below 2^8.
void stage(uint i, uint k, float elements[8]) {
  float largest = 0;
  [[unroll]] for (int e = 0; e < 8; ++e) { largest = max(largest, abs(elements[e])); }
  largest = max(largest, subgroupShuffleXor(largest, 1));
  largest = max(largest, subgroupShuffleXor(largest, 2));
  const uint exponent = max(floatBitsToUint(largest) >> 23, 8) - 7;
  const float factor = uintBitsToFloat((254 - exponent) << 23);
  uvec4 group;
  [[unroll]] for (int e = 0; e < 4; ++e) {
    group[e] = encode_pair_float16(elements[e] * factor, elements[e + 4] * factor);
  }
  staged[i][k / 8 % 4][k / DEPTH] = group;
  if (k % DEPTH == 0) powers[i][k / DEPTH] = uintBitsToFloat(exponent << 23);
}

void add_products(uint block, uint k, inout float terms[SUMS]) {
  f16vec2 pairs[SUMS];
  [[unroll]] for (uint s = 0; s < SUMS; ++s) { pairs[s] = f16vec2(0); }
  [[unroll]] for (int word = 0; word < 4; ++word) {
    uvec4 groups[ROWS];
    [[unroll]] for (uint i = 0; i < ROWS; ++i) { groups[i] = staged[i][word][k / DEPTH]; }
    [[unroll]] for (int j = 0; j < MATRICES * COLUMNS; ++j) {
      const uint codes = blocks[block][j / COLUMNS].chunks[j % COLUMNS][word];
      [[unroll]] for (int e = 0; e < 4; ++e) {
        const f16vec2 weights = decode_nibble_pair(codes, e);
        [[unroll]] for (uint i = 0; i < ROWS; ++i) {
          pairs[j * ROWS + i] = fma(unpackFloat2x16(groups[i][e]), weights, pairs[j * ROWS + i]);
        }
      }
    }
  }
  [[unroll]] for (uint s = 0; s < SUMS; ++s) {
    terms[s] += (float(pairs[s].x) + float(pairs[s].y)) * powers[s % ROWS][k / DEPTH];
  }
}
