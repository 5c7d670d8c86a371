// An Item is an unsigned number of WORDS words: a key that orders as its value does, and below it a
// tag, which is the element's position. So no two are equal, and any way to sort them is stable.

#if WORDS == 1
#define Item uint
const Item kLast = ~0u;
bool precedes(Item a, Item b) { return a < b; }
Item load_item(uvec2 base, uint i) { return load32(element(base, i, 4)).x; }
void store_item(uvec2 base, uint i, Item item) { store32(element(base, i, 4), uvec2(item, 0)); }
#else
bool is_below(uvec2 a, uvec2 b) {
#if HAS_INT64
  return packUint2x32(a) < packUint2x32(b);
#else
  return a.y == b.y ? a.x < b.x : a.y < b.y;
#endif
}
#endif

#if WORDS == 2
#define Item uvec2
const Item kLast = uvec2(~0u);
bool precedes(Item a, Item b) { return is_below(a, b); }
Item load_item(uvec2 base, uint i) { return load64(element(base, i, 8)); }
void store_item(uvec2 base, uint i, Item item) { store64(element(base, i, 8), item); }
#elif WORDS == 3
// A uvec3 would take the room of four words.
struct Item {
  uint tag;
  uint low;
  uint high;
};
layout(buffer_reference, std430, buffer_reference_align = 4) buffer ItemAt { Item item; };
const Item kLast = Item(~0u, ~0u, ~0u);
bool precedes(Item a, Item b) {
  const uvec2 x = uvec2(a.low, a.high);
  const uvec2 y = uvec2(b.low, b.high);
  return x == y ? a.tag < b.tag : is_below(x, y);
}
Item load_item(uvec2 base, uint i) { return ItemAt(element(base, i, 12)).item; }
void store_item(uvec2 base, uint i, Item item) { ItemAt(element(base, i, 12)).item = item; }
#endif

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
