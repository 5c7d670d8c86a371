// What float and double have in common, for either as real_t.

real_t add(real_t a, real_t b) { return a + b; }
real_t sub(real_t a, real_t b) { return a - b; }
real_t mul(real_t a, real_t b) { return a * b; }
real_t math_abs(real_t x) { return abs(x); }

bool equal_to(real_t a, real_t b) { return a == b; }
bool less(real_t a, real_t b) { return a < b; }
bool less_equal(real_t a, real_t b) { return a <= b; }
bool is_nan(real_t x) { return isnan(x); }

// The built-ins may drop a NaN.
real_t maximum(real_t a, real_t b) {
  bool keep = isnan(a);
  return keep || a >= b ? a : b;
}

real_t minimum(real_t a, real_t b) {
  bool keep = isnan(a);
  return keep || a <= b ? a : b;
}

// Binary long division, in which every subtraction is exact.
real_t math_fmod(real_t a, real_t b) {
  precise real_t rest = abs(a);
  real_t divisor = abs(b);
  if (isnan(a) || isinf(a) || isnan(b) || b == 0) return real_t(kNan);
  real_t multiple = divisor;
  while (multiple + multiple <= rest) multiple += multiple;
  for (; rest >= divisor; multiple *= 0.5) {
    if (rest >= multiple) rest -= multiple;
  }
  return copy_sign(rest, a);
}

bool to_bool(real_t x) { return x != 0; }
float to_float(real_t x) { return float(x); }
#if HAS_FLOAT64
double to_double(real_t x) { return double(x); }
#endif

// NaN and values out of range give the least integer, as they do on x86.
int to_int(real_t x) { return abs(x) < 2147483648.0 ? int(x) : 1 << 31; }

i64 to_i64(real_t x) {
  if (!(abs(x) < 9223372036854775808.0)) return decode_int64(uvec2(0, 0x80000000u));
#if HAS_INT64
  return i64(x);
#else
  real_t high = floor(abs(x) * (1.0 / 4294967296.0));
  i64 size = decode_int64(uvec2(abs(x) - high * 4294967296.0, high));
  return x < 0 ? neg(size) : size;
#endif
}
