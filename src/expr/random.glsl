// Philox 4x32-10 (Salmon et al., 2011). Neighbouring positions take words of one block.

uvec4 philox(i64 seed, i64 offset, uint block) {
  uvec2 key = encode_int64(seed);
  uvec4 x = uvec4(block, 0, encode_int64(offset));
  [[unroll]] for (int i = 0; i < 10; ++i) {
    uvec2 high, low;
    umulExtended(x.xz, uvec2(0xd2511f53u, 0xcd9e8d57u), high, low);
    x = uvec4(high.y ^ x.y ^ key.x, low.y, high.x ^ x.w ^ key.y, low.x);
    key += uvec2(0x9e3779b9u, 0xbb67ae85u);
  }
  return x;
}

// The last block, and what it came from. Compilers do not see that a vector's lanes share one.
uvec4 philox_words;
uvec4 philox_key;
uint philox_block = ~0u;

uvec2 philox_pair(i64 seed, i64 offset, uint pair) {
  const uvec4 key = uvec4(encode_int64(seed), encode_int64(offset));
  if (philox_block != pair >> 1 || philox_key != key)
    philox_words = philox(seed, offset, pair >> 1);
  philox_block = pair >> 1;
  philox_key = key;
  return (pair & 1) == 0 ? philox_words.xy : philox_words.zw;
}

int random_int32(i64 seed, i64 offset, i64 position) {
  const uint at = encode_int64(position).x;
  const uvec2 words = philox_pair(seed, offset, at >> 1);
  return int((at & 1) == 0 ? words.x : words.y);
}

i64 random_int64(i64 seed, i64 offset, i64 position) {
  return decode_int64(philox_pair(seed, offset, encode_int64(position).x));
}

// Box and Muller's transform. The built-in functions are good enough for noise over these ranges.
float random_normal(i64 seed, i64 offset, i64 position) {
  const uint at = encode_int64(position).x;
  const uvec2 words = philox_pair(seed, offset, at >> 1);
  const float radius = sqrt(abs(2 * log((float(words.x) + 0.5) * power_of_two(-32))));
  const float angle = float(int(words.y)) * (3.14159265 * power_of_two(-31));
  return radius * ((at & 1) == 0 ? cos(angle) : sin(angle));
}

// -log(1 - u). Small results decide the races of sampling, so a series keeps them precise.
float random_exponential(i64 seed, i64 offset, i64 position) {
  const float steps = float(uint(random_int32(seed, offset, position))) + 0.5;
  const float u = min(steps * power_of_two(-32), 1 - power_of_two(-24));
  return u < 1.0 / 32 ? u * (1 + u * (1.0 / 2 + u * (1.0 / 3 + u * (1.0 / 4)))) : -log(1 - u);
}

// The high half of the 128-bit product.
i64 scale_bits(i64 bits, i64 range) {
  const uvec2 a = encode_int64(bits);
  const uvec2 b = encode_int64(range);
  uvec4 high, low;
  umulExtended(a.xxyy, b.xyxy, high, low);
  const i64 middle = add(add(to_i64(high.x), to_i64(low.y)), to_i64(low.z));
  const i64 carried = add(add(to_i64(high.y), to_i64(high.z)), bits_down(middle, 32));
  return b == uvec2(0) ? bits : add(decode_int64(uvec2(low.w, high.w)), carried);
}
