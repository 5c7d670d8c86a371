// From elements to items, and from items to what a launch stores.
#include "kernels/sort/item.glsl"

#if !FROM_ITEMS
// Keys lie at the top of a uvec2. All NaNs have one key and both zeros another, so their signs go
// in the tag.
Item to_item(uvec2 bits, uint position) {
  uvec2 key = WORDS == 3 ? bits : uvec2(0, bits.x << key_shift);
  uint tag = position;
#if FLOATING
  const uint size = key.y & ~SIGN_BIT;
  const bool is_zero = (size | key.x) == 0;
  const bool is_nan = (size | min(key.x, 1u)) > INFINITY_BITS;
  const uint sign = key.y >> 31;
  tag = 2 * tag + sign;
  key = is_nan ? uvec2(~0u) : sign != 0 && !is_zero ? ~key : key | uvec2(0, SIGN_BIT);
#else
  key.y ^= SIGN_BIT;
#endif
  key ^= flip;
  key.y &= ~0u << key_shift;
#if WORDS == 1
  return key.y | tag;
#elif WORDS == 2
  return uvec2(tag, key.y);
#else
  return Item(tag, key.x, key.y);
#endif
}
#endif

#if TO_ITEMS
void emit(uint row, uint column, Item item) {
  store_item(items_out, row * to_length + column, item);
}
#else
// Undoes to_item().
void emit(uint row, uint column, Item item) {
#if WORDS == 1
  uint tag = item & ~(~0u << key_shift);
  uvec2 key = uvec2(0, item);
#elif WORDS == 2
  uint tag = item.x;
  uvec2 key = uvec2(0, item.y);
#else
  uint tag = item.tag;
  uvec2 key = uvec2(item.low, item.high);
#endif
  key ^= flip;
#if FLOATING
  if ((key.y & SIGN_BIT) == 0) key = ~key;
  key.y = bitfieldInsert(key.y, tag, 31, 1);
  tag /= 2;
#else
  key.y ^= SIGN_BIT;
#endif

  Results results[1];
#if HAS_VALUES
  results[0].r0 = DECODE(WORDS == 3 ? key : uvec2(key.y >> key_shift, 0));
  values_write(row, column, results);
#endif
#if HAS_POSITIONS
  results[0].r1 = TO_POSITION(tag);
  positions_write(row, column, results);
#endif
}
#endif
