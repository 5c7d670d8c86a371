// The elements of a chunk, and the sums of their products.

Sum element_of(uvec4 chunk, int i) {
#if ELEMENT_BITS == 16
  return decode_element(field16(chunk, i));
#elif ELEMENT_BITS == 32
  return decode_element(field32(chunk, i));
#else
  return decode_element(field64(chunk, i));
#endif
}

// Sets element i, which must be zero, to the first element of `single`.
void insert_element(inout uvec4 chunk, int i, uvec4 single) {
#if ELEMENT_BITS == 16
  chunk[i / 2] |= single.x << (i % 2 * 16);
#elif ELEMENT_BITS == 32
  chunk[i] = single.x;
#else
  chunk[2 * i] = single.x;
  chunk[2 * i + 1] = single.y;
#endif
}

void accumulate(inout Sum sum, Sum a, Sum b) { sum = add(mul(a, b), sum); }
