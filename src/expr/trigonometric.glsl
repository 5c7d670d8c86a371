// Circular functions and their inverses.

const float kHalfPi = 1.5707964;
const float kHalfPiError = -4.371139e-08;  // pi / 2 - kHalfPi

// 32 bits of 2 / pi, where offset 32 is the first bit after the point.
uint two_over_pi_bits(int offset) {
  const uint kWords[8] = uint[](0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u,
                                0x3c439041u, 0xfe5163abu);
  int shift = offset & 31;
  return (kWords[offset >> 5] << shift) | (kWords[(offset >> 5) + 1] >> 1 >> (31 - shift));
}

// Payne and Hanek's reduction: multiply the significand by just those 96 bits of 2 / pi that give
// the last two bits before the point and the ones after it.
float reduce_huge_angle(float x, out int quadrant) {
  uint significand = (floatBitsToUint(x) & 0x7fffffu) | 0x800000u;
  int offset = bitfieldExtract(floatBitsToInt(x), 23, 9) - 120;
  uvec3 window =
      uvec3(two_over_pi_bits(offset), two_over_pi_bits(offset + 32), two_over_pi_bits(offset + 64));
  uvec3 high, low;
  umulExtended(uvec3(significand), window, high, low);
  uint carry;
  uint fine = uaddCarry(low.y, high.z, carry);
  // Both words are read as signed, so that a remainder just below zero loses nothing.
  uint coarse = low.x + high.y + carry + (fine >> 31);
  quadrant = int((coarse + (1u << 29)) >> 30);
  float fraction = float(bitfieldExtract(int(coarse), 0, 30)) + float(int(fine)) / 4294967296.0;
  return fraction * (kHalfPi / 1073741824.0);
}

// x = quadrant * pi / 2 + the result, which is at most about pi / 4. x is not negative.
float reduce_angle(float x, out int quadrant) {
  if (x > 6400.0 && x < kInfinity) return reduce_huge_angle(x, quadrant);
  float n = roundEven(x * 0.63661975);
  quadrant = int(n);
  // n and the first three parts of pi / 2 have 12 bits each, so their products are exact.
  precise float rest = fma(n, 4.453584551811218e-06, fma(n, -1.57080078125, x));
  rest = fma(n, -6.223372e-14, fma(n, 8.706138032721356e-10, rest));
  return rest;
}

// sin(quadrant * pi / 2 + x), for |x| <= pi / 4.
float sin_in_quadrant(float x, int quadrant) {
  float z = x * x;
  float sine = ((-0.00019516832 * z + 0.008332183) * z - 0.16666655) * z * x + x;
  float cosine = (((2.4430661e-05 * z - 0.0013887301) * z + 0.041666646) * z - 0.5) * z + 1.0;
  float value = (quadrant & 1) == 0 ? sine : cosine;
  return (quadrant & 2) == 0 ? value : -value;
}

// f(x) for an odd f, from f(|x|).
float odd_extension(float value, float x) {
  return uintBitsToFloat(floatBitsToUint(value) ^ (floatBitsToUint(x) & 0x80000000u));
}

float math_sin(float x) {
  int quadrant;
  float rest = reduce_angle(abs(x), quadrant);
  return odd_extension(sin_in_quadrant(rest, quadrant), x);
}

float math_cos(float x) {
  int quadrant;
  float rest = reduce_angle(abs(x), quadrant);
  return sin_in_quadrant(rest, quadrant + 1);
}

float math_tan(float x) {
  int quadrant;
  float rest = reduce_angle(abs(x), quadrant);
  return odd_extension(div(sin_in_quadrant(rest, quadrant), sin_in_quadrant(rest, quadrant + 1)),
                       x);
}

// For |x| <= 1/2.
float small_asin(float x) {
  float z = x * x;
  float p = (((0.042211797 * z + 0.024152093) * z + 0.04547604) * z + 0.07495252) * z + 0.16666754;
  return p * z * x + x;
}

// For x >= 1/2.
float large_acos(float x) { return 2.0 * small_asin(math_sqrt(0.5 - 0.5 * x)); }

float complement_angle(float x) {
  precise float angle = kHalfPi - (x - kHalfPiError);
  return angle;
}

float supplement_angle(float x) { return 2.0 * complement_angle(0.5 * x); }

float math_asin(float x) {
  float size = abs(x);
  return copy_sign(size <= 0.5 ? small_asin(size) : complement_angle(large_acos(size)), x);
}

float math_acos(float x) {
  if (abs(x) <= 0.5) return complement_angle(small_asin(x));
  float angle = large_acos(abs(x));
  return x < 0 ? supplement_angle(angle) : angle;
}

float math_atan2(float y, float x) {
  bool steep = abs(y) > abs(x);
  float slope = div(abs(steep ? x : y), abs(steep ? y : x));
  if (abs(x) == abs(y)) slope = x == 0 ? 0.0 : 1.0;  // two zeros or two infinities
  float z = slope * slope;
  float p = (((0.0029203598 * z - 0.01636652) * z + 0.043209426) * z - 0.075519934) * z;
  p = (((p + 0.10665893) * z - 0.14211024) * z + 0.19993769) * z - 0.33333153;
  float angle = p * z * slope + slope;
  if (steep) angle = complement_angle(angle);
  return copy_sign(sign_bit(x) ? supplement_angle(angle) : angle, y);
}

float math_atan(float x) { return math_atan2(x, 1.0); }
