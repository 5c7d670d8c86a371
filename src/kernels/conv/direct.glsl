// Convolution of small groups, depthwise above all. Each thread sums a STRIP of pixels, in
// out_WIDTH groups. It takes the window a LINE of taps at a time, along the strip.
#include "kernels/conv/geometry.glsl"
#include "kernels/matmul/element.glsl"

const uvec3 ALONG = SPATIAL_DIMS > 1 ? uvec3(0, 1, 0) : uvec3(1, 0, 0);
const uvec3 LINE_SIZE = SPATIAL_DIMS > 1 ? uvec3(1, LINE, 1) : uvec3(LINE, 1, 1);
const uvec3 LINES = TAPS / LINE_SIZE;
// What a strip's lines read. Each pixel's begins SHIFT after the last one's, so they may overlap.
const uint SOURCES = (STRIP - 1) * SHIFT + LINE;

uint image;
uint group;
uint channel;
uvec3 first_pixel;
Results results[STRIP][out_WIDTH];

void add_line(uint source_channel, uvec3 first_tap) {
  uvec4 sources[SOURCES];
  [[unroll]] for (uint i = 0; i < SOURCES; ++i) {
    const uint pixel = min(i / SHIFT, STRIP - 1);
    sources[i] = fetch_masked(group, image, source_channel, first_pixel + pixel * ALONG,
                              first_tap + (i - pixel * SHIFT) * ALONG);
  }
  [[unroll]] for (uint i = 0; i < LINE; ++i) {
    const uvec3 tap = first_tap + i * ALONG;
    const uint index = (tap.z * TAPS.y + tap.y) * TAPS.x + tap.x;
    const uvec4 weights = weight_pack0(weight_fetch(group, channel, source_channel, index))[0];
    [[unroll]] for (uint pixel = 0; pixel < STRIP; ++pixel) {
      [[unroll]] for (int lane = 0; lane < out_WIDTH; ++lane) {
        accumulate(results[pixel][lane].r0, element_of(sources[pixel * SHIFT + i], lane),
                   element_of(weights, lane));
      }
    }
  }
}

void find_strip(uint index) {
  // Neighbouring threads store neighbouring results.
#if !CHANNELS_LAST
  first_pixel = peel_pixel(index);
#endif
  channel = DEPTHWISE ? 0 : peel(index, outputs);
  group = peel(index, group_vectors) * out_WIDTH;
#if CHANNELS_LAST
  first_pixel = peel_pixel(index);
#endif
  first_pixel *= 1 + (STRIP - 1) * ALONG;
  image = index;
}

void kernel(uint workgroup) {
  const uint index = workgroup * THREADS + gl_LocalInvocationIndex;
  if (index >= count) return;
  find_strip(index);
  const uint inside = strip_end - first_pixel[ALONG.y];  // of the strip's pixels

  out_Data data[STRIP];
  [[unroll]] for (uint pixel = 0; pixel < STRIP; ++pixel) {
    const uvec3 at = first_pixel + min(pixel, inside - 1) * ALONG;
    data[pixel] = out_fetch(group, image, channel, at.z, at.y, at.x);
    [[unroll]] for (int lane = 0; lane < out_WIDTH; ++lane) { results[pixel][lane].r0 = ZERO; }
  }
  for (uint source_channel = 0; source_channel < (DEPTHWISE ? 1 : inputs.x); ++source_channel) {
    LINE_LOOP for (uint line = 0; line < LINES.x * LINES.y * LINES.z; ++line) {
      add_line(source_channel, unravel(line, LINES) * LINE_SIZE);
    }
  }
  [[unroll]] for (uint pixel = 0; pixel < STRIP; ++pixel) {
    const uvec3 at = first_pixel + pixel * ALONG;
    if (pixel == 0 || pixel < inside) {
      out_store(group, image, channel, at.z, at.y, at.x, data[pixel], results[pixel]);
    }
  }
}
