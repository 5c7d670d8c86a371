// Pools small windows of constant shape. Every loop unrolls, and a tap in the padding loads the
// nearest element instead of branching, so all of a thread's loads are in flight at once.
#include "kernels/window/pool.glsl"

#if CHANNELS_LAST
// A load is one tap of every lane.
const int kLoads = taps_z;
const int kLoadStep = dilation_z;
const int kLead = 0;
#else
// The loads are the aligned vectors that cover the lanes' windows, from kLead columns before them.
const int kLoadStep = source_WIDTH;
const int kLead = (kLoadStep - padding_z % kLoadStep) % kLoadStep;
const int kLoads = (kLead + (LANES - 1) * stride_z + extent_z + kLoadStep - 1) / kLoadStep;
#endif

// Whether a load from the padding only repeats a tap of its window, which changes no maximum.
const bool kRepeatsTaps =
    SKIPS_NAN * CHANNELS_LAST != 0 && dilation_x * dilation_y * dilation_z == 1;

// Gives each lane its taps among the elements of load `load` of a row, which starts at `place`.
void take_load(inout Pooled pooled[LANES], source_Data data, int load, uint place, bool inside) {
  [[unroll]] for (int i = 0; i < source_WIDTH; ++i) {
    const T loaded = source_value0(data, i);
    const T value = inside || kRepeatsTaps ? loaded : IDENTITY;
#if CHANNELS_LAST
    take(pooled[i], value, place);
#else
    [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
      const uint offset = load * kLoadStep + i - kLead - lane * stride_z;
      if (offset < extent_z && offset % dilation_z == 0) take(pooled[lane], value, place + i);
    }
#endif
  }
}

void kernel(uint workgroup) {
  const uint index = workgroup * THREADS + gl_LocalInvocationIndex;
  if (index >= items) return;
  const Item item = find_item(index);
  const uvec3 corner = window_of(item, 0).begin - uvec3(0, 0, kLead);
  const ivec3 last = ivec3(SPATIAL(input)) - ivec3(1, 1, CHANNELS_LAST != 0 ? 1 : source_WIDTH);

  Pooled pooled[LANES];
  [[unroll]] for (int lane = 0; lane < LANES; ++lane) {
    pooled[lane] = start_pooling(window_of(item, lane));
  }
  [[unroll]] for (int x = 0; x < taps_x; ++x) {
    [[unroll]] for (int y = 0; y < taps_y; ++y) {
      [[unroll]] for (int load = 0; load < kLoads; ++load) {
        const uvec3 at = corner + uvec3(x * dilation_x, y * dilation_y, load * kLoadStep);
        const uvec3 near = uvec3(clamp(ivec3(at), ivec3(0), last));
        const source_Data data = source_fetch(item.image, item.channel, near.x, near.y, near.z);
        take_load(pooled, data, load, place_of(at), near == at);
      }
    }
  }
  store_item(item, pooled);
}
