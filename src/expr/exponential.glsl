// Exponentials, logarithms and powers.

const float kLog2E = 1.442695;
const float kLn2 = 0.6931472;
// ln 2 as a sum. The first part has 12 bits, so its product with an exponent is exact.
const vec2 kLn2Parts = vec2(0.693115234375, 3.1946183e-05);

// e^x = e^(rest.x + rest.y) * 2^n, where this returns 2^n. n stops at the ends of its range and x
// is left alone, so that overflow, underflow and NaN arrive through `rest` with no tests.
float reduce_for_exp(float x, out vec2 rest) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves n + 127 in the low bits.
  const float kShift = 12582912.0 + 127.0;
  precise float shifted = clamp(fma(x, kLog2E, kShift), kShift - 126.0, kShift + 127.0);
  precise float n = shifted - kShift;
  precise float high = fma(n, -kLn2Parts.x, x);
  rest = vec2(high, n * -kLn2Parts.y);
  return uintBitsToFloat(floatBitsToUint(shifted) << 23);
}

// e^(x + tail), for a tail far below 1. Vulkan bounds the built-in only for small arguments.
float exp_of_sum(float x, float tail) {
  vec2 rest;
  float scale = reduce_for_exp(x, rest);
  return exp2((rest.x + (rest.y + tail)) * kLog2E) * scale;
}

// Adding -0 changes nothing, so it compiles to nothing.
float math_exp(float x) { return exp_of_sum(x, -0.0); }

float math_exp2(float x) {
  float n = clamp(roundEven(x), -126.0, 127.0);
  precise float power = exp2(x - n) * power_of_two(int(n));
  return power;
}

// The built-in division is enough: the divisors that it mishandles have subnormal reciprocals.
float math_sigmoid(float x) { return 1.0 / (1.0 + math_exp(-x)); }

// e^x - 1 - x, for |x| <= 1.
float exp_curvature(float x) {
  float p = (((2.7519693e-06 * x + 2.535609e-05) * x + 0.00019847634) * x + 0.0013885492) * x;
  return ((((p + 0.008333293) * x + 0.041666728) * x + 0.16666667) * x + 0.5) * (x * x);
}

float math_expm1(float x) {
  vec2 parts;
  float scale = reduce_for_exp(x, parts);
  float rest = parts.x + parts.y;
  precise float excess = fma(scale, rest + exp_curvature(rest), scale - 1.0);
  return x < -20.0 ? -1.0 : copy_sign(x > 89.0 ? kInfinity : excess, x);
}

// x = m * 2^exponent with m between sqrt(1/2) and sqrt(2). Returns m - 1, which is exact.
float reduce_for_log(float x, out float exponent) {
  int bits = floatBitsToInt(x);
  if (bits < 0x800000) bits = floatBitsToInt(float(bits)) - (149 << 23);  // a subnormal
  int n = (bits - floatBitsToInt(0.70710677)) >> 23;
  exponent = float(n);
  precise float fraction = intBitsToFloat(bits - (n << 23)) - 1.0;
  return fraction;
}

// `inside` for a positive finite x, and otherwise what every logarithm gives.
float with_log_edges(float x, float inside) {
  uint bits = floatBitsToUint(x);
  float at_edge = bits == 0x7f800000u ? kInfinity : kNan;
  at_edge = bits << 1 == 0 ? -kInfinity : at_edge;
  return bits - 1 < 0x7f7fffffu ? inside : at_edge;
}

// The built-in has only an absolute bound near 1.
float math_log(float x) {
  float n;
  float f = reduce_for_log(x, n);
  float p = ((((-0.07622862 * f + 0.12908499) * f - 0.13244689) * f + 0.14181219) * f - 0.16608763);
  p = (((p * f + 0.20002) * f - 0.250016) * f + 0.33333325) * f - 0.49999988;
  return with_log_edges(x, n * kLn2 + (p * (f * f) + f));
}

float math_log1p(float x) {
  precise float sum = 1.0 + x;
  precise float lost = x - (sum - 1.0);
  float correction = sum > 0 && sum < 1e30 ? lost / sum : 0.0;
  return sum == 1.0 ? x : math_log(sum) + correction;
}

// a + b as a float and the error of rounding it. |a| >= |b|, or a is 0.
vec2 exact_sum(float a, float b) {
  precise float sum = a + b;
  precise float error = b - (sum - a);
  return vec2(sum, error);
}

// ln x as the sum of two floats, to about 30 bits, from ln(1 + f) = 2 atanh(f / (2 + f)).
vec2 extended_log(float x) {
  float n;
  float f = reduce_for_log(x, n);
  vec2 bottom = exact_sum(2.0, f);
  float inverse = 1.0 / bottom.x;
  precise float s = f * inverse;
  float s_error = -(product_residual(s, bottom.x, f) + s * bottom.y) * inverse;
  float z = s * s;
  float tail = ((0.29870942 * z + 0.3997758) * z + 0.66666776) * z * s + 2.0 * s_error * (1.0 + z);
  vec2 head = exact_sum(n * kLn2Parts.x, 2.0 * s);
  return exact_sum(head.x, head.y + (tail + n * kLn2Parts.y));
}

// The product of two sums of two floats, as another.
vec2 extended_product(vec2 a, vec2 b) {
  precise float product = a.x * b.x;
  return vec2(product, product_residual(a.x, b.x, product) + (a.x * b.y + a.y * b.x));
}

// The extra bits make the logarithm of a power of the base exact.
float log_times(float x, vec2 factor) {
  vec2 product = extended_product(extended_log(x), factor);
  precise float rounded = product.x + product.y;
  return with_log_edges(x, rounded);
}

float math_log2(float x) { return log_times(x, vec2(kLog2E, 1.925963e-08)); }
float math_log10(float x) { return log_times(x, vec2(0.4342945, -1.010305e-08)); }

// x^y for x >= 0. It avoids the built-in exp2, so that small whole powers come out exact.
float power_of_magnitude(float x, float y) {
  vec2 logarithm = extended_log(x);
  vec2 exponent = extended_product(vec2(with_log_edges(x, logarithm.x), logarithm.y), vec2(y, 0));
  vec2 rest;
  float scale = reduce_for_exp(exponent.x, rest);
  precise float tail = rest.y + exponent.y;
  precise float power = (1.0 + (rest.x + (tail + exp_curvature(rest.x + tail)))) * scale;
  if (exponent.x > 89.0) return kInfinity;
  return exponent.x < -88.0 ? 0.0 : power;
}

float math_pow(float x, float y) {
  if (x == 1.0 || y == 0 || (x == -1.0 && isinf(y))) return 1.0;
  bool whole = floor(y) == y;
  if (x < 0 && !isinf(x) && !whole) return kNan;
  float power = power_of_magnitude(abs(x), y);
  bool odd = whole && floor(0.5 * y) != 0.5 * y;
  return odd ? copy_sign(power, x) : power;
}
