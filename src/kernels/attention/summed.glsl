// For vector.glsl: a query or a new key that needs a sum along its head, as under a norm. The
// accessor's value 0 is a term of the sum, and value 1 an element.

// Gives each lane of a slot the total of theirs.
Results head_sum(float terms) {
  float sums[kScores];
  EACH (i, kScores) sums[i] = i == 0 && own_dim < head_size ? terms : 0.0;
  sum_over_lanes(sums);
  Results results;
  results.r0 = sums[0];
  return results;
}

uvec4 encode_chunk(float elements[CHUNK]) {
  uvec4 chunk;
#if BITS == 32
  EACH (i, 4) chunk[i] = floatBitsToUint(elements[i]);
#elif BFLOAT16
  EACH (i, 4) chunk[i] = encode_pair_bfloat16(elements[2 * i], elements[2 * i + 1]);
#else
  EACH (i, 4) chunk[i] = encode_pair_float16(elements[2 * i], elements[2 * i + 1]);
#endif
  return chunk;
}

// As CHUNK_LOADER. Every thread must call it.
#define SUMMED_LOADER(name, x)                                                \
  uvec4 name(uint batch, uint row, uint dim) {                                \
    const x##_Data data = x##_fetch(batch, row, min(dim, head_size - CHUNK)); \
    float terms = 0;                                                          \
    EACH (i, CHUNK) terms += x##_value0(data, int(i));                        \
    const Results sum = head_sum(terms);                                      \
    float elements[CHUNK];                                                    \
    EACH (i, CHUNK) elements[i] = x##_value1(data, int(i), sum);              \
    return encode_chunk(elements);                                            \
  }
