// The basic operations of integer_t, a type that GLSL has.

integer_t add(integer_t a, integer_t b) { return a + b; }
integer_t sub(integer_t a, integer_t b) { return a - b; }
integer_t mul(integer_t a, integer_t b) { return a * b; }
integer_t neg(integer_t x) { return -x; }

// GLSL leaves the results undefined for a zero divisor, and for the least value over -1.
integer_t div(integer_t a, integer_t b) {
  bool trivial = b == 0 || b == -1;
  return trivial ? a * b : a / (trivial ? 1 : b);
}

integer_t bit_and(integer_t a, integer_t b) { return a & b; }
integer_t bit_or(integer_t a, integer_t b) { return a | b; }
integer_t bit_xor(integer_t a, integer_t b) { return a ^ b; }
integer_t bit_not(integer_t x) { return ~x; }

// The count is less than the width.
integer_t bits_up(integer_t x, int count) { return x << count; }
integer_t bits_down(integer_t x, int count) { return x >> count; }

bool equal_to(integer_t a, integer_t b) { return a == b; }
bool less(integer_t a, integer_t b) { return a < b; }

int to_int(integer_t x) { return int(x); }
float to_float(integer_t x) { return float(x); }
#if HAS_FLOAT64
double to_double(integer_t x) { return double(x); }
#endif
