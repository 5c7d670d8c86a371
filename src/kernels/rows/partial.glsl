// Partial results of value_t, and how threads combine them. `Partial` names the struct, and
// to_bits and from_bits are the type's encoding in value_words words. It undefines the five.

struct Partial {
  value_t value;
  uint tag;
};

Partial choose(bool first, Partial a, Partial b) {
  return Partial(first ? a.value : b.value, first ? a.tag : b.tag);
}

Partial merge_sum(Partial a, Partial b) { return Partial(add(a.value, b.value), 0); }
Partial merge_product(Partial a, Partial b) { return Partial(mul(a.value, b.value), 0); }
Partial merge_max(Partial a, Partial b) { return Partial(maximum(a.value, b.value), 0); }
Partial merge_min(Partial a, Partial b) { return Partial(minimum(a.value, b.value), 0); }

// NaN beats every number, and ties go to the lesser tag.
Partial winner(Partial a, Partial b, bool a_leads, bool b_leads) {
  const bool a_wins = a_leads || is_nan(a.value);
  const bool b_wins = b_leads || is_nan(b.value);
  const bool take_a = a_wins == b_wins ? a.tag < b.tag : a_wins;
  return Partial(take_a ? a.value : b.value, take_a ? a.tag : b.tag);
}

Partial merge_argmax(Partial a, Partial b) {
  return winner(a, b, less(b.value, a.value), less(a.value, b.value));
}

Partial merge_argmin(Partial a, Partial b) {
  return winner(a, b, less(a.value, b.value), less(b.value, a.value));
}

// The value is the greatest so far, and the tag a sum of exponentials relative to it.
Partial merge_sum_exp(Partial a, Partial b) {
  const float x = to_float(a.value);
  const float y = to_float(b.value);
  const vec2 sums = uintBitsToFloat(x < y ? uvec2(a.tag, b.tag) : uvec2(b.tag, a.tag));
  const float scaled = sums.x * math_exp(-abs(x - y));
  const float sum = sums.y + (min(x, y) == -kInfinity ? 0 : scaled);
  return Partial(maximum(a.value, b.value), floatBitsToUint(sum));
}

value_t result_sum(Partial p) { return p.value; }
value_t result_product(Partial p) { return p.value; }
value_t result_max(Partial p) { return p.value; }
value_t result_min(Partial p) { return p.value; }
i64 result_argmax(Partial p) { return to_i64(p.tag); }
i64 result_argmin(Partial p) { return to_i64(p.tag); }

// With an infinite maximum, the sum that this stands for has a term exp(inf - inf).
float result_sum_exp(Partial p) {
  return abs(to_float(p.value)) < kInfinity ? uintBitsToFloat(p.tag) : kNan;
}

Partial merge(int kind, Partial a, Partial b) {
  if (kind == kind_sum) return merge_sum(a, b);
  if (kind == kind_product) return merge_product(a, b);
  if (kind == kind_max) return merge_max(a, b);
  if (kind == kind_min) return merge_min(a, b);
  if (kind == kind_argmax) return merge_argmax(a, b);
  if (kind == kind_argmin) return merge_argmin(a, b);
  return merge_sum_exp(a, b);
}

// Merges the partial results of threads that are `distance` apart in a subgroup.
void merge_neighbours(int kind, inout Partial partials[rows_WIDTH], uint distance) {
#if HAS_SUBGROUPS
  EACH_ROW_LANE {
    uvec2 bits = to_bits(partials[lane].value);
    bits.x = subgroupShuffleXor(bits.x, distance);
    if (value_words == 2) bits.y = subgroupShuffleXor(bits.y, distance);
    const uint tag = is_tagged(kind) ? subgroupShuffleXor(partials[lane].tag, distance) : 0;
    partials[lane] = merge(kind, partials[lane], Partial(from_bits(bits), tag));
  }
#endif
}

// Merges the partial results of 2, 4 or 8 threads of a team, `distance` apart in the workgroup.
// They form a tree, so that few merges wait for one another.
void merge_on_board(int kind, inout Partial partials[rows_WIDTH], uint distance) {
  barrier();
  EACH_ROW_LANE {
    const uvec3 bits = uvec3(to_bits(partials[lane].value), partials[lane].tag);
    post(lane, bits, value_words, is_tagged(kind));
  }
  barrier();
  const uint reach = min(spacing << team_bits, distance * kBoardRadix);
  const uint first = gl_LocalInvocationIndex & ~(reach - distance);
#define BITS_OF(i) posted(lane, first + (i) * distance, value_words, is_tagged(kind))
#define POSTED(i) Partial(from_bits(BITS_OF(i).xy), BITS_OF(i).z)
#define PAIR(i) merge(kind, POSTED(i), POSTED(i + 1))
  EACH_ROW_LANE partials[lane] = PAIR(0);
  if (reach == 2 * distance) return;
  EACH_ROW_LANE partials[lane] = merge(kind, partials[lane], PAIR(2));
  if (reach == 4 * distance) return;
  EACH_ROW_LANE partials[lane] = merge(kind, partials[lane], merge(kind, PAIR(4), PAIR(6)));
}

#undef Partial
#undef value_t
#undef value_words
#undef to_bits
#undef from_bits
