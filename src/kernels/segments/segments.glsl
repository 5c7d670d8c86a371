// Totals each segment. At each level it takes the ragged ends, and leaves whole chunks to the next.
#include "kernels/segments/total.glsl"

// Splits a range into its two ends, and narrows it to the chunks between them.
uvec4 cut_ends(inout uvec2 range, bool is_top) {
  const uvec2 chunks = uvec2(range.x + CHUNK - 1, range.y) / CHUNK;
  const bool has_chunks = !is_top && chunks.x < chunks.y;
  const uvec4 ends = has_chunks ? uvec4(range.x, chunks * CHUNK, range.y) : range.xyyy;
  range = has_chunks ? chunks : uvec2(0);
  return ends;
}

void kernel(uint workgroup) {
  if (!take_task(workgroup)) return;
  uvec2 range = uvec2(starts_read(row, place), ends_read(row, place));
  for (uvec4 parts = cut_ends(range, levels == 1); parts.x < parts.w; parts = parts.zwww) {
    TAKE_IN(source, parts.x, parts.y, 4)
  }
#if HAS_TOTALS
  uint level_start = 0;
  uint level_length = source_length / CHUNK;
  for (uint level = 2; range.x < range.y; ++level) {
    uvec4 parts = level_start + cut_ends(range, level == levels);
    for (; parts.x < parts.w; parts = parts.zwww) TAKE_IN(totals, parts.x, parts.y, 4)
    level_start += level_length;
    level_length /= CHUNK;
  }
#endif
  store_total(place);
}
