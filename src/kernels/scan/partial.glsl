// A Partial combines some consecutive values of type T.

float log_add_exp(float a, float b) {
  // Two equal infinities have no difference.
  return maximum(a, b) + math_log1p(math_exp(a == b ? 0 : -abs(a - b)));
}

#if SCALED
// The product of a stretch may overflow where no product from the top does, as in 0, 1e30, 1e30.
// So the exponent is kept apart. The fraction is from 0.5 to 1 in size, unless zero or not finite.
struct Partial {
  T fraction;
  int exponent;
};

Partial to_partial(T x) {
  int exponent;
  const T fraction = frexp(x, exponent);
  return x != 0 && abs(x) < kInfinity ? Partial(fraction, exponent) : Partial(x, 0);
}

// In two steps, since ldexp() is undefined where it overflows.
T to_value(Partial p) {
  const int most = T_BYTES == 8 ? 2000 : 250;
  const int exponent = clamp(p.exponent, -most, most);
  precise T x = p.fraction * ldexp(T(1), exponent >> 1) * ldexp(T(1), exponent - (exponent >> 1));
  return x;
}

Partial combine(Partial a, Partial b) {
  const T fraction = a.fraction * b.fraction;
  const int exponent = a.exponent + b.exponent;
  return abs(fraction) < 0.5 ? Partial(2 * fraction, exponent - 1) : Partial(fraction, exponent);
}

// Totals pass between dispatches as they are.
#define READ_TOTAL(name, data, lane) Partial(name##_value0(data, lane), name##_value1(data, lane))
#define TOTAL_RESULTS(p) Results(p.fraction, p.exponent)
#else
#define Partial T
Partial to_partial(T x) { return x; }
T to_value(Partial p) { return p; }
Partial combine(Partial a, Partial b) { return COMBINE(a, b); }

#define READ_TOTAL(name, data, lane) name##_value0(data, lane)
#define TOTAL_RESULTS(p) Results(p)
#endif

Partial nothing() { return to_partial(IDENTITY); }

// An element of the scan's input, and the results for one of its output.
#if OF_PAIRS
#define READ(name, data, lane) READ_TOTAL(name, data, lane)
Results to_results(Partial p) { return TOTAL_RESULTS(p); }
#else
#define READ(name, data, lane) to_partial(name##_value0(data, lane))
Results to_results(Partial p) {
  Results results;
  results.r0 = to_value(p);
  return results;
}
#endif
