// Orthogonal polynomials, whose degree is truncated. A negative degree gives 0.

// Past this degree the recurrences give NaN, so that no input keeps the GPU for minutes.
const int kGreatestDegree = 32768;

// p[k + 1] = ((a.x k + a.y) p[k] - b k p[k - 1]) / (c k + 1), from p[0] = 1.
float three_term_recurrence(float degree, vec2 a, float b, float c) {
  if (!(degree > -1.0 && degree <= kGreatestDegree)) return degree < 0 ? 0.0 : kNan;
  vec2 p = vec2(1, 0);
  for (int k = 0; k < int(degree); ++k) {
    p = vec2(div((a.x * k + a.y) * p.x - b * k * p.y, c * k + 1.0), p.x);
  }
  return p.x;
}

float math_hermite_h(float x, float n) { return three_term_recurrence(n, vec2(0, x + x), 2, 0); }
float math_hermite_he(float x, float n) { return three_term_recurrence(n, vec2(0, x), 1, 0); }
float math_laguerre(float x, float n) { return three_term_recurrence(n, vec2(2, 1.0 - x), 1, 1); }
float math_legendre(float x, float n) { return three_term_recurrence(n, vec2(x + x, x), 1, 1); }

// Every kind of Chebyshev polynomial is T[n] + (p[1] - x) U[n - 1]. Those two are the parts of
// (x + sqrt(x^2 - 1))^n, which squaring finds in few steps.
float math_chebyshev(float x, float degree, float of_degree_one) {
  if (!(degree > -1.0)) return 0;
  float square = (x - 1.0) * (x + 1.0);
  int n = int(min(degree, 2e9));
  vec2 p = vec2(1, 0);
  for (int bit = findMSB(n); bit >= 0; --bit) {
    p = vec2(p.x * p.x + square * p.y * p.y, 2.0 * p.x * p.y);
    if ((n >> bit & 1) != 0) p = vec2(p.x * x + square * p.y, p.x + p.y * x);
  }
  return n == 0 || of_degree_one == x ? p.x : p.x + (of_degree_one - x) * p.y;
}
