// The integers that quantized weights hold: signed bytes, or nibbles that are 8 too large.

// Code i of a chunk, whose codes have 4 or 8 bits. Converting an integer is slow, so the code is
// set in the mantissa of a power of two at which it counts in ones, and that is subtracted.
float decode_code(uvec4 chunk, int i, int bits) {
  const int kMantissaBits = 23;
  const int in_word = i * bits % 32;
  const int in_mantissa = in_word % (kMantissaBits / bits * bits);
  const uint word = chunk[i * bits / 32] ^ (bits == 8 ? 0x80808080u : 0u);
  const uint code = (word >> (in_word - in_mantissa)) & (((1u << bits) - 1) << in_mantissa);
  const float power = float(1 << (kMantissaBits - in_mantissa));
  // gl_WorkGroupID.z is zero. With two constants, masking and setting would be two instructions.
  const uint high_bits = floatBitsToUint(power) + gl_WorkGroupID.z;
  precise const float value = uintBitsToFloat(code | high_bits) - (power + float(1 << (bits - 1)));
  return value;
}

#if HAS_FLOAT16
// Codes i and i + 4 of a word of nibbles, in the same way: the powers are 1024 and 64.
f16vec2 decode_nibble_pair(uint word, int i) {
  const uint codes = (word >> (i / 2 * 8)) & (0x000f000fu << (i % 2 * 4));
  const uint high_bits = (i % 2 == 0 ? 0x64006400u : 0x54005400u) + gl_WorkGroupID.z;
  precise const f16vec2 values =
      unpackFloat2x16(codes | high_bits) - f16vec2(i % 2 == 0 ? 1024 + 8 : 64 + 8);
  return values;
}
#endif
