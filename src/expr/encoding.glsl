// Between values and the bits of elements. narrow_<dtype> rounds or wraps a value in place.

bool decode_bool(uvec2 bits) { return bits.x != 0; }
uvec2 encode_bool(bool x) { return uvec2(x, 0); }

int narrow_uint8(int x) { return x & 0xff; }
int decode_uint8(uvec2 bits) { return int(bits.x); }
uvec2 encode_uint8(int x) { return uvec2(x & 0xff, 0); }

int narrow_int8(int x) { return bitfieldExtract(x, 0, 8); }
int decode_int8(uvec2 bits) { return narrow_int8(int(bits.x)); }
uvec2 encode_int8(int x) { return uvec2(x & 0xff, 0); }

int narrow_int16(int x) { return bitfieldExtract(x, 0, 16); }
int decode_int16(uvec2 bits) { return narrow_int16(int(bits.x)); }
uvec2 encode_int16(int x) { return uvec2(x & 0xffff, 0); }

int decode_int32(uvec2 bits) { return int(bits.x); }
uvec2 encode_int32(int x) { return uvec2(x, 0); }

float decode_float32(uvec2 bits) { return uintBitsToFloat(bits.x); }
uvec2 encode_float32(float x) { return uvec2(floatBitsToUint(x), 0); }

#if HAS_FLOAT64
double decode_float64(uvec2 bits) { return packDouble2x32(bits); }
uvec2 encode_float64(double x) { return unpackDouble2x32(x); }
#endif

// Adds what makes dropping the low `count` bits round to even.
uint biased_to_even(uint bits, int count) {
  return bits + (1u << (count - 1)) - 1 + bitfieldExtract(bits, count, 1);
}

// The bfloat16 is the high half. A NaN is replaced, since its bits could carry into an infinity.
uint rounded_for_bfloat16(float x) {
  uint rounded = biased_to_even(floatBitsToUint(x), 16);
  return isnan(x) ? 0x7fc00000u : rounded;
}

float narrow_bfloat16(float x) { return uintBitsToFloat(rounded_for_bfloat16(x) & 0xffff0000u); }
float decode_bfloat16(uvec2 bits) { return uintBitsToFloat(bits.x << 16); }
uvec2 encode_bfloat16(float x) { return uvec2(rounded_for_bfloat16(x) >> 16, 0); }

uint encode_pair_bfloat16(float low, float high) {
  return (rounded_for_bfloat16(low) >> 16) | (rounded_for_bfloat16(high) & 0xffff0000u);
}

#if HAS_FLOAT16
float decode_float16(uvec2 bits) { return float(unpackFloat2x16(bits.x).x); }
vec2 decode_pair_float16(uint bits) { return vec2(unpackFloat2x16(bits)); }
uint encode_pair_float16(float low, float high) { return packFloat2x16(f16vec2(low, high)); }
uvec2 encode_float16(float x) { return uvec2(encode_pair_float16(x, 0), 0); }
#else
// packHalf2x16 may round either way, and it and unpackHalf2x16 may flush subnormals.
const uint kFloat16Rebias = (127 - 15) << 23;
const float kFloat16Subnormals = 16777216.0;  // how many of the least one make 1

float decode_float16(uvec2 bits) {
  uint size = bits.x & 0x7fff;
  uint wide = (size << 13) + (size >= 0x7c00 ? 2 * kFloat16Rebias : kFloat16Rebias);
  uint subnormal = floatBitsToUint(float(size) * (1.0 / kFloat16Subnormals));
  return uintBitsToFloat((size < 0x400 ? subnormal : wide) | ((bits.x & 0x8000) << 16));
}

uvec2 encode_float16(float x) {
  uint size = floatBitsToUint(x) & 0x7fffffffu;
  uint bits = min(biased_to_even(size - kFloat16Rebias, 13) >> 13, 0x7c00);
  if (size < kFloat16Rebias + (1 << 23)) bits = uint(roundEven(abs(x) * kFloat16Subnormals));
  if (size > 0x7f800000u) bits = 0x7e00;
  return uvec2(bits | ((floatBitsToUint(x) >> 16) & 0x8000), 0);
}

vec2 decode_pair_float16(uint bits) {
  return vec2(decode_float16(uvec2(bits & 0xffff, 0)), decode_float16(uvec2(bits >> 16, 0)));
}

uint encode_pair_float16(float low, float high) {
  return encode_float16(low).x | (encode_float16(high).x << 16);
}
#endif

// Drivers delete a conversion that is undone at once. Moving the sign by hand hides this one.
float narrow_float16(float x) {
  return decode_float16(encode_float16(abs(x)) | uvec2((floatBitsToUint(x) >> 16) & 0x8000, 0));
}
