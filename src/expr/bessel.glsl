// Bessel functions of orders 0 and 1, and Airy's. The oscillating ones have a small absolute error,
// and so a large relative one next to their zeros.

// From here on, Hankel's expansion is good to float32.
const float kHankelStart = 9.0;

// The sums of the terms of Hankel's expansion whose numbers are 0, 1, 2 and 3 modulo 4.
vec4 hankel_sums(float order, float x) {
  vec4 sums = vec4(1, 0, 0, 0);
  float term = 1.0;
  float inverse = 1.0 / x;
  [[unroll]] for (int k = 1; k <= 10; ++k) {
    term *= (order * order - (k - 0.5) * (k - 0.5)) / (2 * k) * inverse;
    sums[k % 4] += term;
  }
  return sums;
}

// sqrt(pi x) times J and Y of an order, but with the phase of order 0.
vec2 hankel_waves(float order, float x) {
  vec4 sums = hankel_sums(order, x);
  vec2 amplitudes = sums.xy - sums.zw;
  int quadrant;
  float rest = reduce_angle(x, quadrant);
  float sine = sin_in_quadrant(rest, quadrant);
  float cosine = sin_in_quadrant(rest, quadrant + 1);
  return amplitudes.x * vec2(cosine + sine, sine - cosine) +
         amplitudes.y * vec2(cosine - sine, cosine + sine);
}

// J0, J1, Y0 and Y1 below kHankelStart, by Miller's recurrence on J(n) n! / (x / 2)^n. Three sums
// over the orders go along: one that is known to be 1, and Neumann's series for the two Y.
vec4 near_bessel(float x) {
  vec2 scaled = vec2(1, 0);  // of orders n and n + 1
  vec3 sums = vec3(0);
  [[unroll]] for (int n = 26; n > 0; --n) {
    const int k = n / 2;
    const float alternating = k % 2 == 0 ? 1.0 : -1.0;
    if (n % 2 == 0) sums.xy += scaled.x * vec2(2, 2 * alternating / k);
    if (n % 2 == 1 && n > 1) sums.z += scaled.x * (alternating * n / (k * (k + 1)));
    sums *= x * (0.5 / n);
    scaled = vec2(scaled.x - x * x * (0.25 / (n * (n + 1))) * scaled.y, scaled.x);
  }
  float unit = div(1.0, scaled.x + sums.x);
  vec2 j = vec2(scaled.x, 0.5 * x * scaled.y) * unit;
  float logarithm = math_log(0.5 * x) + 0.5772157;
  vec2 y = vec2(logarithm * j.x, (logarithm - 1.0) * j.y - j.x / x) - sums.yz * unit;
  return vec4(j, x == 0 ? vec2(-kInfinity) : y / kHalfPi);
}

// J and Y, for x >= 0.
vec2 bessel_pair(int order, float x) {
  if (x < kHankelStart) return order == 0 ? near_bessel(x).xz : near_bessel(x).yw;
  vec2 waves = hankel_waves(order, x) * math_rsqrt(kPi * x);
  return order == 0 ? waves : vec2(waves.y, -waves.x);
}

// Clenshaw's sum of a Chebyshev series in 2 (x / kHankelStart)^2 - 1, given from its last term.
float near_series(float terms[11], float x) {
  const float twice = x * x * (4.0 / (kHankelStart * kHankelStart)) - 2.0;
  vec2 sums = vec2(0);
  [[unroll]] for (int k = 0; k < 11; ++k)
    sums = vec2(twice * sums.x + (terms[k] - sums.y), sums.x);
  return sums.x - 0.5 * twice * sums.y;
}

// Without Y, a series is much shorter than the recurrence.
float math_j0(float x) {
  const float kTerms[] = {6.5667945e-07, -1.1757961e-05, 0.0001665544, -0.0018026455,
                          0.014204976,   -0.0758276,     0.24279715,   -0.36074692,
                          0.09491636,    -0.10677785,    0.1027475};
  return x == 0 ? 1.0 : abs(x) < kHankelStart ? near_series(kTerms, x) : bessel_pair(0, abs(x)).x;
}

float math_j1(float x) {
  const float kTerms[] = {3.2412302e-08, -6.499032e-07, 1.0483934e-05, -0.00013224843,
                          0.0012567574,  -0.0085500125, 0.038702484,   -0.10446987,
                          0.14559047,    -0.12321878,   0.07806821};
  if (abs(x) < kHankelStart) return x * near_series(kTerms, x);
  return odd_extension(bessel_pair(1, abs(x)).x, x);
}

float math_y0(float x) { return x < 0 ? kNan : bessel_pair(0, x).y; }
float math_y1(float x) { return x < 0 ? kNan : bessel_pair(1, x).y; }

// e^-x I(x), for x >= 0.
float scaled_bessel_i(int order, float x) {
  if (x >= kHankelStart) {
    return dot(hankel_sums(order, x), vec4(1, -1, 1, -1)) * 0.3989423 * math_rsqrt(x);
  }
  float sum = 1.0;
  [[unroll]] for (int k = 16; k > 0; --k)
    sum = 1.0 + sum * (x * x * (0.25 / (k * (k + order))));
  return (order == 0 ? sum : 0.5 * x * sum) * math_exp(-x);
}

float math_i0e(float x) { return scaled_bessel_i(0, abs(x)); }
float math_i1e(float x) { return odd_extension(scaled_bessel_i(1, abs(x)), x); }

// e^x K(x) is the integral of e^(x - x cosh t) cosh(order t), on which the trapezoid rule converges
// geometrically.
float scaled_bessel_k(float order, float x) {
  if (!(x > 0)) return x == 0 ? kInfinity : kNan;
  if (x >= kHankelStart) return dot(hankel_sums(order, x), vec4(1.2533141)) * math_rsqrt(x);
  float spacing = x < 1.0 ? 0.5 : 0.25;
  vec2 factors = vec2(math_exp(0.5 * spacing), math_exp(order * spacing));
  vec2 grown = factors;  // e^(t / 2) and e^(order t)
  float sum = 1.0;
  for (float decay = 0; decay < 20.0 && grown.x < 1e19; grown *= factors) {
    vec2 shrunk = 1.0 / grown;
    decay = 0.5 * x * (grown.x - shrunk.x) * (grown.x - shrunk.x);
    sum += exp(-decay) * (grown.y + shrunk.y);
  }
  return 0.5 * sum * spacing;
}

float math_k0e(float x) { return scaled_bessel_k(0, x); }
float math_k1e(float x) { return scaled_bessel_k(1, x); }

float math_airy_ai(float x) {
  if (isinf(x)) return kNan;
  float root = math_sqrt(abs(x));
  float phase = abs(x) * root * (2.0 / 3.0);
  if (x > 1.0) return 0.18377630 * root * math_exp(-phase) * scaled_bessel_k(1.0 / 3.0, phase);
  if (x < -4.0) return hankel_waves(1.0 / 3.0, phase).x * math_rsqrt(2.0 * kPi * root);
  vec2 sums = vec2(1);
  [[unroll]] for (int k = 42; k > 0; k -= 3) {
    sums = 1.0 + sums * (x * x * x) * (1.0 / (k * vec2(k - 1, k + 1)));
  }
  return 0.35502806 * sums.x - 0.2588194 * x * sums.y;
}
