// What follows from the basic operations of integer_t, which has integer_bits bits and is made by
// to_integer. It undefines the three.

bool less_equal(integer_t a, integer_t b) { return !less(b, a); }
bool is_nan(integer_t x) { return false; }
bool to_bool(integer_t x) { return !equal_to(x, to_integer(0)); }

integer_t maximum(integer_t a, integer_t b) { return less(a, b) ? b : a; }
integer_t minimum(integer_t a, integer_t b) { return less(a, b) ? a : b; }
integer_t math_abs(integer_t x) { return maximum(x, neg(x)); }
integer_t math_fmod(integer_t a, integer_t b) { return sub(a, mul(div(a, b), b)); }

bool is_shift_count(integer_t count) { return !to_bool(bit_and(count, to_integer(-integer_bits))); }

integer_t shift_left(integer_t x, integer_t count) {
  return is_shift_count(count) ? bits_up(x, to_int(count)) : to_integer(0);
}

integer_t shift_right(integer_t x, integer_t count) {
  return bits_down(x, is_shift_count(count) ? to_int(count) : integer_bits - 1);
}

integer_t math_pow(integer_t base, integer_t exponent) {
  integer_t result = to_integer(1);
  if (less(exponent, to_integer(0))) {
    // Only 1 and -1 have reciprocals that do not truncate to 0.
    if (!equal_to(math_abs(base), result)) return to_integer(0);
    exponent = bit_and(exponent, result);
  }
  for (; to_bool(exponent); exponent = bits_down(exponent, 1)) {
    if ((to_int(exponent) & 1) != 0) result = mul(result, base);
    base = mul(base, base);
  }
  return result;
}

integer_t math_gcd(integer_t a, integer_t b) {
  while (to_bool(b)) {
    integer_t rest = math_fmod(a, b);
    a = b;
    b = rest;
  }
  return math_abs(a);
}

#undef integer_t
#undef to_integer
#undef integer_bits
