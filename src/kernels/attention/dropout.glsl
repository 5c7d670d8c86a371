// Dropout. Whether a weight is kept follows from the seed and its place, so that the backward pass
// finds the same. Each query and each key draws a number once, and a weight multiplies two.
#ifdef seed_WIDTH
// What the weights that stay are multiplied by.
float gain = uintBitsToFloat(gain_word);

// A bijection in which each bit changes about half of the others.
uint scrambled(uint x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  x = (x ^ x >> 15) * 0x846ca68bu;
  return x ^ x >> 16;
}

// Where the draws of a batch's queries start, and those of its keys.
uvec2 start_draws(uint batch) {
  const uvec2 seed = encode_int64(seed_read(0));
  const uint queries = scrambled(seed.x ^ scrambled(seed.y + batch));
  return uvec2(queries, scrambled(seed.y ^ scrambled(queries + seed.x)));
}

uint draw(uint start, uint index) { return scrambled(start + index); }

bool is_kept(uint row_draw, uint column_draw) {
  uint high, low;
  umulExtended(row_draw, column_draw, high, low);
  return (high ^ low) >= threshold;
}
#else
const float gain = 1;
uvec2 start_draws(uint batch) { return uvec2(0); }
uint draw(uint start, uint index) { return 0; }
bool is_kept(uint row_draw, uint column_draw) { return true; }
#endif
