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
