// The basic operations of i64 as two words, for devices without 64-bit integers.

struct i64 {
  uvec2 words;  // low first
};

i64 decode_int64(uvec2 bits) { return i64(bits); }
uvec2 encode_int64(i64 x) { return x.words; }
i64 to_i64(int x) { return i64(uvec2(x, x >> 31)); }

i64 add(i64 a, i64 b) {
  uvec2 sum = a.words + b.words;
  return i64(uvec2(sum.x, sum.y + uint(sum.x < a.words.x)));
}

i64 sub(i64 a, i64 b) { return i64(a.words - b.words - uvec2(0, a.words.x < b.words.x)); }
i64 neg(i64 x) { return sub(to_i64(0), x); }

i64 mul(i64 a, i64 b) {
  uint high, low;
  umulExtended(a.words.x, b.words.x, high, low);
  return i64(uvec2(low, high + a.words.x * b.words.y + a.words.y * b.words.x));
}

i64 bit_and(i64 a, i64 b) { return i64(a.words & b.words); }
i64 bit_or(i64 a, i64 b) { return i64(a.words | b.words); }
i64 bit_xor(i64 a, i64 b) { return i64(a.words ^ b.words); }
i64 bit_not(i64 x) { return i64(~x.words); }

// The bits that cross between the words move in two steps, since a shift by 32 is undefined.
i64 bits_up(i64 x, int count) {
  int n = count & 31;
  uvec2 moved = x.words << n;
  return i64(count < 32 ? uvec2(moved.x, moved.y | (x.words.x >> 1 >> (31 - n)))
                        : uvec2(0, moved.x));
}

i64 bits_down(i64 x, int count) {
  int n = count & 31;
  int high = int(x.words.y) >> n;
  return count < 32 ? i64(uvec2((x.words.x >> n) | (x.words.y << 1 << (31 - n)), high))
                    : to_i64(high);
}

bool equal_to(i64 a, i64 b) { return a.words == b.words; }

bool less(i64 a, i64 b) {
  return a.words.y == b.words.y ? a.words.x < b.words.x : int(a.words.y) < int(b.words.y);
}

bool is_negative(i64 x) { return int(x.words.y) < 0; }

// The absolute value, to be read as unsigned.
i64 unsigned_magnitude(i64 x) { return is_negative(x) ? neg(x) : x; }

// Long division of magnitudes. Neither exceeds 2^63, so the sign of a difference compares them.
i64 divide_magnitudes(i64 a, i64 b) {
  if ((a.words.y | b.words.y) == 0) return i64(uvec2(a.words.x / b.words.x, 0));
  i64 rest = to_i64(0);
  for (int i = 0; i < 64; ++i) {
    rest = bits_up(rest, 1);
    rest.words.x |= a.words.y >> 31;
    a = bits_up(a, 1);  // the quotient's bits enter as the dividend's leave
    i64 difference = sub(rest, b);
    if (!is_negative(difference)) {
      rest = difference;
      a.words.x |= 1;
    }
  }
  return a;
}

i64 div(i64 a, i64 b) {
  if (b.words == uvec2(0)) return b;
  i64 quotient = divide_magnitudes(unsigned_magnitude(a), unsigned_magnitude(b));
  return is_negative(a) != is_negative(b) ? neg(quotient) : quotient;
}

int to_int(i64 x) { return int(x.words.x); }

// The top 32 bits are rounded once, with a last bit that records whether any others were set.
float to_float(i64 x) {
  i64 size = unsigned_magnitude(x);
  int dropped = findMSB(size.words.y) + 1;
  uint top = bits_down(size, dropped).words.x;
  uint sticky = uint(bitfieldExtract(size.words.x, 0, dropped) != 0);
  return float(top | sticky) * power_of_two(dropped) * (is_negative(x) ? -1.0 : 1.0);
}

#if HAS_FLOAT64
double to_double(i64 x) { return double(int(x.words.y)) * 4294967296.0lf + double(x.words.x); }
#endif
