// Arithmetic on float and double.

bool sign_bit(float x) { return floatBitsToInt(x) < 0; }

float copy_sign(float x, float from) {
  return uintBitsToFloat((floatBitsToUint(x) & 0x7fffffffu) |
                         (floatBitsToUint(from) & 0x80000000u));
}

// Flipping the bit keeps the sign of zero on drivers that negate by subtracting.
float neg(float x) { return uintBitsToFloat(floatBitsToUint(x) ^ 0x80000000u); }

// a * b - near, for `near` within a few ulp of the product. The operands are cut into halves of 12
// bits, whose products are exact whether or not fma() rounds once.
float product_residual(float a, float b, float near) {
  vec2 high = uintBitsToFloat(floatBitsToUint(vec2(a, b)) & 0xfffff000u);
  precise vec2 low = vec2(a, b) - high;
  precise float residual =
      fma(low.x, low.y, fma(low.x, high.y, fma(high.x, low.y, fma(high.x, high.y, -near))));
  return residual;
}

// Residuals of smaller values underflow, so results that small keep the built-in's 2.5 ulp.
const float kLeastRefined = 1e-29;

// One Newton step on an exact residual rounds all but about one quotient in a million correctly.
// What depends on the divisor alone is free when a row or a tensor shares it.
float div(float a, float b) {
  // Keep the reciprocal of the divisor normal.
  float size = abs(b);
  float scale = size > 1e29 ? 1.0 / 4294967296.0 : 1.0;
  scale = size < kLeastRefined ? 4294967296.0 : scale;
  precise float top = a * scale;
  precise float bottom = b * scale;
  precise float inverse = 1.0 / bottom;
  precise float rough = top * inverse;
  precise float refined = fma(product_residual(rough, bottom, top), -inverse, rough);
  bool tiny = min(abs(top), abs(rough)) < kLeastRefined;
  bool finite = abs(refined) < kInfinity;
  return finite && !tiny ? refined : rough;
}

float math_rsqrt(float x) {
  float at_edge = x == 0 ? copy_sign(kInfinity, x) : kNan;
  float inside = inversesqrt(x);
  return x > 0 ? inside : at_edge;
}

// Refined as div() is, so that a perfect square has its exact root.
float math_sqrt(float x) {
  if (!(x > 0 && x < kInfinity)) return x < 0 ? kNan : x;
  float inverse = inversesqrt(x);
  precise float rough = x * inverse;
  precise float refined = fma(product_residual(rough, rough, x), -0.5 * inverse, rough);
  return x > kLeastRefined && !isinf(refined) ? refined : rough;
}

float next_after(float x, float toward) {
  if (isnan(x) || isnan(toward)) return kNan;
  // As integers in the order of the floats, so that subnormals need no arithmetic.
  ivec2 bits = floatBitsToInt(vec2(x, toward));
  ivec2 ranks = (bits & 0x7fffffff) * (1 | bits >> 31);
  if (ranks.x == ranks.y) return toward;
  int next = ranks.x + (ranks.x < ranks.y ? 1 : -1);
  return copy_sign(intBitsToFloat(abs(next)), ranks.x == 0 ? toward : x);
}

// C's frexp. The built-in leaves subnormals, infinities and NaN undefined.
float split_float(float x, out int exponent) {
  int size = floatBitsToInt(x) & 0x7fffffff;
  exponent = 0;
  if (size == 0 || size >= 0x7f800000) return x;
  int shift = max(23 - findMSB(size), 0);
  exponent = (size << shift >> 23) - 126 - shift;
  return copy_sign(intBitsToFloat((size << shift & 0x7fffff) | 0x3f000000), x);
}

float frexp_mantissa(float x) {
  int exponent;
  return split_float(x, exponent);
}

int frexp_exponent(float x) {
  int exponent;
  split_float(x, exponent);
  return exponent;
}

#define real_t float
#include "expr/float_generic.glsl"
#undef real_t

#if HAS_FLOAT64
bool sign_bit(double x) { return int(unpackDouble2x32(x).y) < 0; }

double copy_sign(double x, double from) {
  uvec2 bits = unpackDouble2x32(x);
  return packDouble2x32(uvec2(bits.x, bitfieldInsert(bits.y, uint(sign_bit(from)), 31, 1)));
}

double neg(double x) { return packDouble2x32(unpackDouble2x32(x) ^ uvec2(0, 0x80000000u)); }

double div(double a, double b) {
  precise double quotient = a / b;
  return quotient;
}

double math_sqrt(double x) { return x < 0 ? double(kNan) : sqrt(x); }
double math_rsqrt(double x) { return div(1.0lf, math_sqrt(x)); }

#define real_t double
#include "expr/float_generic.glsl"
#undef real_t

double to_double(bool x) { return double(x); }
#endif
