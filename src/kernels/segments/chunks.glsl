// Totals the chunks of one level. One that crosses the end of a segment is never read.
#include "kernels/segments/total.glsl"

void kernel(uint workgroup) {
  if (!take_task(workgroup)) return;
  if (keys_read(row, place * span) != keys_read(row, (place + 1) * span - 1)) return;
  const uint first = source_start + place * CHUNK;
  const uint end = first + CHUNK;
  TAKE_IN(source, first, end, 8)
  store_total(target_start + place);
}
