// Complex numbers, as vec2.

vec2 decode_complex64(uvec2 bits) { return uintBitsToFloat(bits); }
uvec2 encode_complex64(vec2 z) { return floatBitsToUint(z); }

vec2 to_vec2(float real, float imaginary) { return vec2(real, imaginary); }
vec2 to_vec2(bool x) { return vec2(x, 0); }
vec2 to_vec2(int x) { return vec2(x, 0); }
vec2 to_vec2(i64 x) { return vec2(to_float(x), 0); }
vec2 to_vec2(float x) { return vec2(x, 0); }
#if HAS_FLOAT64
vec2 to_vec2(double x) { return vec2(x, 0); }
double to_double(vec2 z) { return z.x; }
#endif

bool to_bool(vec2 z) { return z != vec2(0); }
int to_int(vec2 z) { return to_int(z.x); }
i64 to_i64(vec2 z) { return to_i64(z.x); }
float to_float(vec2 z) { return z.x; }
float imaginary_part(vec2 z) { return z.y; }

bool equal_to(vec2 a, vec2 b) { return a == b; }

vec2 add(vec2 a, vec2 b) { return a + b; }
vec2 sub(vec2 a, vec2 b) { return a - b; }
vec2 neg(vec2 z) { return vec2(neg(z.x), neg(z.y)); }
vec2 mul(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Smith's method, which squares nothing that could overflow.
vec2 div(vec2 a, vec2 b) {
  if (abs(b.x) < abs(b.y)) {
    a = vec2(a.y, -a.x);
    b = vec2(b.y, -b.x);
  }
  float ratio = b.y == 0 ? 0.0 : div(b.y, b.x);
  float size = b.x + b.y * ratio;
  return vec2(div(a.x + a.y * ratio, size), div(a.y - a.x * ratio, size));
}

float math_abs(vec2 z) {
  vec2 size = abs(z);
  if (isinf(size.x) || isinf(size.y)) return kInfinity;
  float large = maximum(size.x, size.y);
  float ratio = large == 0 ? 0.0 : div(minimum(size.x, size.y), large);
  return large * math_sqrt(1.0 + ratio * ratio);
}

// A real argument keeps its zero even if the exponential overflows.
vec2 math_exp(vec2 z) {
  float size = math_exp(z.x);
  return vec2(size * math_cos(z.y), z.y == 0 ? z.y : size * math_sin(z.y));
}

vec2 math_log(vec2 z) { return vec2(math_log(math_abs(z)), math_atan2(z.y, z.x)); }

// The larger part comes first, since the other would cancel.
vec2 math_sqrt(vec2 z) {
  if (isinf(z.y)) return vec2(kInfinity, z.y);
  float large = math_sqrt(0.5 * math_abs(z) + 0.5 * abs(z.x));
  float small = large == 0 ? 0.0 : div(0.5 * abs(z.y), large);
  return z.x < 0 ? vec2(small, copy_sign(large, z.y)) : vec2(large, copy_sign(small, z.y));
}

// e^(2 pi i turns), which is exact at each quarter turn.
vec2 unit_phasor(float turns) {
  float quarters = roundEven(4.0 * turns);
  float rest = (4.0 * turns - quarters) * kHalfPi;
  return vec2(sin_in_quadrant(rest, int(quarters) + 1), sin_in_quadrant(rest, int(quarters)));
}
