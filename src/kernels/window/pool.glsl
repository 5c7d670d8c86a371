// What both window kernels share. An item is LANES outputs side by side: channels if CHANNELS_LAST,
// and otherwise columns. Spatial coordinates are a uvec3, outermost first, and wrap below zero.

#define SPATIAL(name) uvec3(name##_x, name##_y, name##_z)

struct Item {
  uint image;
  uint channel;
  uvec3 at;
};

Item find_item(uint index) {
  Item item;
#if CHANNELS_LAST
  item.channel = peel(index, innermost) * LANES;
  item.at.z = peel(index, output_z);
#else
  item.at.z = peel(index, innermost) * LANES;
#endif
  item.at.y = peel(index, output_y);
  item.at.x = peel(index, output_x);
#if !CHANNELS_LAST
  item.channel = peel(index, channels);
#endif
  item.image = index;
  return item;
}

// From a window's first tap to just past its last, before it is cut to the input.
struct Box {
  uvec3 begin;
  uvec3 end;
};

// How far adaptive pooling moves the two ends of window i.
uvec2 shares(uint i, uint excess, Divisor outputs) {
  if (excess == 0) return uvec2(0);
  return uvec2(divide(i * excess, outputs), divide((i + 1) * excess + outputs.x - 1, outputs));
}

Box window_of(Item item, int lane) {
  const uvec3 at = item.at + uvec3(0, 0, CHANNELS_LAST != 0 ? 0 : lane);
  const uvec3 start = at * SPATIAL(stride) - SPATIAL(padding);
  const uvec2 x = shares(at.x, excess_x, output_x);
  const uvec2 y = shares(at.y, excess_y, output_y);
  const uvec2 z = shares(at.z, excess_z, output_z);
  return Box(start + uvec3(x[0], y[0], z[0]), start + SPATIAL(extent) + uvec3(x[1], y[1], z[1]));
}

uint place_of(uvec3 at) { return (at.x * input_y + at.y) * input_z + at.z; }

// The sum so far, or the greatest value and its place.
struct Pooled {
  T value;
  uint place;
#if SKIPS_NAN
  T sizes;  // the sum of the values' sizes, which is NaN only if one of them is
#endif
};

// The place is that of the first tap past the padding, in case no value beats the identity.
Pooled start_pooling(Box window) {
  const uvec3 padded = uvec3(max(-ivec3(window.begin), 0));
  const uvec3 skipped = (padded + SPATIAL(dilation) - 1) / SPATIAL(dilation);
  Pooled pooled;
  pooled.value = IDENTITY;
  pooled.place = place_of(window.begin + skipped * SPATIAL(dilation));
#if SKIPS_NAN
  pooled.sizes = 0;
#endif
  return pooled;
}

// Taps must come in order of place.
void take(inout Pooled pooled, T value, uint place) {
#if SKIPS_NAN
  pooled.value = max(pooled.value, value);
  pooled.sizes += abs(value);
#elif IS_MAX
  const bool keeps_nan = is_nan(value);
  const bool wins = less(pooled.value, value) || keeps_nan;
  pooled.value = wins ? value : pooled.value;
  pooled.place = wins ? place : pooled.place;
#else
  pooled.value = add(pooled.value, value);
#endif
}

uint count_of(Box window) {
  const ivec3 margin = COUNTS_PADDING * ivec3(SPATIAL(padding));
  const ivec3 sizes =
      min(ivec3(window.end), ivec3(SPATIAL(input)) + margin) - max(ivec3(window.begin), -margin);
  return sizes.x * sizes.y * sizes.z;
}

void store_item(Item item, Pooled pooled[LANES]) {
  Results results[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    results[lane].r0 = pooled[lane].value;
#if SKIPS_NAN
    if (is_nan(pooled[lane].sizes)) results[lane].r0 = pooled[lane].sizes;
#elif IS_MEAN
    results[lane].r0 = div(pooled[lane].value, TO_T(int(count_of(window_of(item, lane)))));
#endif
#if STORES_INDICES
    results[lane].r1 = to_i64(pooled[lane].place);
#endif
  }
#if STORES_VALUES
  values_write(item.image, item.channel, item.at.x, item.at.y, item.at.z, results);
#endif
#if STORES_INDICES
  indices_write(item.image, item.channel, item.at.x, item.at.y, item.at.z, results);
#endif
}
