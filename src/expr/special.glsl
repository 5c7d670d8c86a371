// Hyperbolic functions, the error function, and their inverses.

// e^x / 2, which is finite a little further than e^x. For x >= 1.
float half_exp(float x) {
  precise float lowered = x - kLn2Parts.x;
  return exp_of_sum(lowered, -kLn2Parts.y);
}

float math_sinh(float x) {
  float size = abs(x);
  float near = size + 0.5 * (exp_curvature(size) - exp_curvature(-size));
  float rising = half_exp(size);
  return copy_sign(size < 1.0 ? near : rising - 0.25 / rising, x);
}

float math_cosh(float x) {
  float size = abs(x);
  float near = 1.0 + 0.5 * (exp_curvature(size) + exp_curvature(-size));
  float rising = half_exp(size);
  return size < 1.0 ? near : rising + 0.25 / rising;
}

// The errors of the built-ins grow no faster than the term that they are in shrinks.
float math_tanh(float x) {
  float z = x * x;
  float p =
      (((-0.0047879447 * z + 0.019690173) * z - 0.053402163) * z + 0.13326742) * z - 0.3333308;
  float near = p * z * x + x;
  float far = 1.0 - 2.0 / (1.0 + exp2(abs(x) * (2.0 * kLog2E)));
  return copy_sign(abs(x) < 0.75 ? near : far, x);
}

// Past this, x * x + 1 rounds to x * x.
const float kHugeBesideOne = 8192.0;

float math_asinh(float x) {
  float size = abs(x);
  if (size > kHugeBesideOne) return copy_sign(math_log(size) + kLn2, x);
  return copy_sign(math_log1p(size + div(x * x, 1.0 + math_sqrt(x * x + 1.0))), x);
}

float math_acosh(float x) {
  if (x > kHugeBesideOne) return math_log(x) + kLn2;
  precise float excess = x - 1.0;
  return x < 1.0 ? kNan : math_log1p(excess + math_sqrt(excess * (excess + 2.0)));
}

float math_atanh(float x) {
  float size = abs(x);
  return size > 1.0 ? kNan : copy_sign(0.5 * math_log1p(div(2.0 * size, 1.0 - size)), x);
}

// Past 1, the polynomial fits log2 erfc. It falls for ever, so huge arguments need no test.
float math_erf(float x) {
  float z = x * x;
  float a = abs(x);
  float p = (((-0.0005513453 * z + 0.004889928) * z - 0.026688848) * z + 0.11279441) * z;
  float near = ((p - 0.37612242) * z + 1.1283791) * x;
  float q = (((-0.0016597132 * a + 0.02132035) * a - 0.12787215) * a - 0.9442279) * a;
  float far = copy_sign(1.0 - exp2((q - 1.612123) * a - 0.0038544347), x);
  return a < 1.0 ? near : far;
}

// e^(a^2) erfc a, for a from 0 to 10.2. The polynomial fits that times 1 + 2a.
float near_erfcx(float a) {
  float t = div(a - 2.0, a + 2.0);
  float p = (((-0.0004034995 * t - 0.0012360346) * t + 0.0013140463) * t + 0.008638661) * t;
  p = ((((p - 0.008058392) * t - 0.054207075) * t + 0.16405472) * t - 0.16603099) * t;
  p = (p - 0.09276392) * t + 1.2769784;
  return div(p, 1.0 + 2.0 * a);
}

float math_erfc(float x) {
  float a = minimum(abs(x), 10.2);
  precise float square = a * a;
  float tail = near_erfcx(a) * exp_of_sum(-square, -product_residual(a, a, square));
  return x == 0 ? 1.0 : (x < 0 ? 2.0 - tail : tail);
}

// e^(x^2) erfc x.
float math_erfcx(float x) {
  float a = abs(x);
  float z = 0.5 / (a * a);
  float far = (((105.0 * z - 15.0) * z + 3.0) * z * z - z + 1.0) * div(0.5641896, a);
  float scaled = a < 10.0 ? near_erfcx(a) : far;
  if (!(x < 0)) return scaled;
  precise float square = a * a;
  return a > 10.0 ? kInfinity : 2.0 * exp_of_sum(square, product_residual(a, a, square)) - scaled;
}

// The y >= 0 whose erf is x and whose erfc is `complement`. y / x is smooth in w = -ln(1 - x^2),
// and tends to its root. Both polynomials interpolate at Chebyshev's points.
float inverse_erf(float x, float complement) {
  if (!(complement > 0)) return complement == 0 ? kInfinity : kNan;
  float w = -math_log(complement * (2.0 - complement));
  if (w < 5.0) {
    float t = w - 2.5;
    float p = (((-8.931926e-09 * t + 2.3335968e-08) * t + 4.6813136e-07) * t - 3.4639852e-06) * t;
    p = (((p - 4.97242e-06) * t + 0.00021834939) * t - 0.0012527264) * t - 0.004177393;
    return ((p * t + 0.24664028) * t + 1.5014094) * x;
  }
  float inverse_root = inversesqrt(w);
  float t = inverse_root - 0.25;
  float p = ((((8206.754 * t - 939.1127) * t - 880.7301) * t + 25.625257) * t + 37.68793) * t;
  p = (((p + 6.2260623) * t - 0.57665306) * t + 0.5648334) * t + 0.080648966;
  return ((p * t - 0.19818795) * t + 0.9599459) * (w * inverse_root) * x;
}

float math_erfinv(float x) { return odd_extension(inverse_erf(abs(x), 1.0 - abs(x)), x); }

float math_ndtri(float p) {
  float y = inverse_erf(abs(2.0 * p - 1.0), 2.0 * minimum(p, 1.0 - p));
  return (p < 0.5 ? -1.4142135 : 1.4142135) * y;
}
