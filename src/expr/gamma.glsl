// The gamma function's family: its logarithm and derivative, Hurwitz's zeta, and its two tails.

const float kPi = 3.1415927;

// From here on, Stirling's series is good to float32.
const float kStirlingStart = 8.0;

// log gamma(x) - (x - 1/2) log x + x.
float stirling_rest(float x) {
  float z = 1.0 / (x * x);
  return 0.9189385 + ((z / 1260.0 - 1.0 / 360.0) * z + 1.0 / 12.0) / x;
}

// The polynomial fits log gamma(1 + t) / (t (t - 1)) from 0 to 1, which keeps both zeros exact.
float positive_lgamma(float x) {
  float t = x - floor(x);
  float p = (((0.0023894145 * t - 0.013529954) * t + 0.035983514) * t - 0.06292065) * t;
  p = ((((p + 0.08790696) * t - 0.114374824) * t + 0.15536301) * t - 0.24524876) * t + 0.5772157;
  float product = 1.0;
  [[unroll]] for (float k = 1.0; k < kStirlingStart - 1.0; ++k)
    product *= x - k > 1.0 ? x - k : 1.0;
  bool is_large = x >= kStirlingStart;
  float logarithm = math_log(is_large || x < 1.0 ? x : product);
  if (is_large) return (x - 0.5) * (logarithm - 1.0) + (stirling_rest(x) - 0.5);
  return p * t * (t - 1.0) + (x < 1.0 ? -logarithm : logarithm);
}

// The angle from the nearest multiple of pi to pi x.
float angle_past_whole(float x) { return kPi * (x - roundEven(x)); }

float math_lgamma(float x) {
  if (isinf(x)) return kInfinity;
  float mirrored = positive_lgamma(abs(x));
  if (!(x < 0)) return mirrored;
  float sine = sin_in_quadrant(0.5 * angle_past_whole(x), 0);
  float cosine = sin_in_quadrant(0.5 * angle_past_whole(x), 1);
  // For tiny x, x sin(pi x) would underflow.
  return -math_log(-x) - math_log(abs(sine * cosine) / kHalfPi) - mirrored;
}

float math_digamma(float x) {
  if (x < 0 && x == floor(x)) return kNan;
  float y = x < 0 ? 1.0 - x : x;
  float steps = div(1.0, y);
  [[unroll]] for (float k = 1.0; k < 6.0; ++k)
    steps += 1.0 / (y + k);
  y += 6.0;
  float z = 1.0 / (y * y);
  float value = math_log(y) - 0.5 / y - ((z / 252.0 - 1.0 / 120.0) * z + 1.0 / 12.0) * z - steps;
  return x < 0 ? value - div(kPi, math_tan(angle_past_whole(x))) : value;
}

// Eight terms, and Euler and Maclaurin's formula for the rest. For q > 0.
float positive_zeta(float s, float q) {
  float sum = 0;
  float power;
  [[dont_unroll]] for (int k = 0; k <= 8; ++k)
    sum += power = math_pow(q + k, -s);
  float a = q + 8.0;
  float z = 1.0 / (a * a);
  float series = 1.0 - (s + 5.0) * (s + 6.0) * z / 40.0;
  series = 1.0 - (s + 3.0) * (s + 4.0) * z / 42.0 * series;
  series = 1.0 - (s + 1.0) * (s + 2.0) * z / 60.0 * series;
  // For a large q the power underflows before the integral does.
  float integral = div(math_pow(a, 1.0 - s), s - 1.0);
  return power == 0 ? sum + integral : sum + integral + power * (s / (12.0 * a) * series - 0.5);
}

float math_zeta(float s, float q) {
  if (s <= 1.0) return s == 1.0 ? kInfinity : kNan;
  if (q <= 0 && q == floor(q)) return kInfinity;
  if (q < 0 && s != floor(s)) return kNan;
  // The terms of a negative q are those from its fraction up, and a stretch of their mirror image.
  float side = fract(0.5 * s) == 0 ? 1.0 : -1.0;
  vec3 starts = vec3(q < 0 ? q - floor(q) : q, ceil(q) - q, 1.0 - q);
  vec3 signs = vec3(1.0, side, -side);
  float sum = 0;
  for (int i = 0; i < (q < 0 ? 3 : 1); ++i) sum += signs[i] * positive_zeta(s, starts[i]);
  return sum;
}

// d - log(1 + d), where 1 + d = x / a.
float log_shortfall(float a, float x) {
  float d = div(x - a, a);
  if (abs(d) > 0.5) return d - math_log(div(x, a));
  // The logarithm is 2 atanh u.
  float u = div(d, 2.0 + d);
  float z = u * u;
  float series = 0;
  [[unroll]] for (float k = 15.0; k > 2.0; k -= 2.0)
    series = (series + 1.0 / k) * z;
  return u * (d - 2.0 * series);
}

// Temme's expansion of the tail that x cuts off, for a large a.
float far_gamma_tail(float a, float x) {
  float shortfall = log_shortfall(a, x);
  float d = div(x - a, a);
  float eta = copy_sign(math_sqrt(2.0 * shortfall), d);
  float skew = abs(d) < 0.01 ? eta / 12.0 - 1.0 / 3.0 : 1.0 / d - 1.0 / eta;
  float correction = math_exp(-a * shortfall) * math_rsqrt(2.0 * kPi * a) * skew;
  return 0.5 * math_erfc(math_sqrt(a * shortfall)) + (x < a ? -correction : correction);
}

// The regularised incomplete gamma functions, lower and upper. The smaller one is found directly.
vec2 gamma_tails(float a, float x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return vec2(kNan);
  if (a == 0 || isinf(x)) return vec2(1, 0);
  if (x == 0 || isinf(a)) return vec2(0, 1);
  const int kMostTerms = 256;
  bool is_lower = x < a + (a > 1000.0 ? 0.0 : 1.0);
  float tail;
  if (a > 1000.0) {
    tail = far_gamma_tail(a, x);
  } else if (is_lower) {
    float term = tail = div(1.0, a);
    for (int k = 1; k < kMostTerms && term > 1e-8 * tail; ++k) tail += term *= x / (a + k);
  } else {
    // Legendre's continued fraction, summed by Steed's method.
    float ratio = div(1.0, x + 1.0 - a);
    float term = tail = ratio;
    for (int k = 1; k < kMostTerms && abs(term) > 1e-8 * tail; ++k) {
      float numerator = k * (a - k) * ratio;
      ratio = 1.0 / (x + 1.0 - a + 2 * k + numerator);
      tail += term *= -numerator * ratio;
    }
  }
  if (a < kStirlingStart) {
    tail *= math_exp(a * math_log(x) - x - positive_lgamma(a));
  } else if (a <= 1000.0) {
    tail *= math_sqrt(a) * math_exp(-a * log_shortfall(a, x) - stirling_rest(a));
  }
  return is_lower ? vec2(tail, 1.0 - tail) : vec2(1.0 - tail, tail);
}

float math_igamma(float a, float x) { return gamma_tails(a, x).x; }
float math_igammac(float a, float x) { return gamma_tails(a, x).y; }
