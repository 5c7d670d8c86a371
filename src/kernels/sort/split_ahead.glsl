// Finds the splits of a merge in a launch of its own, where waiting for memory idles few threads.
#include "kernels/sort/item.glsl"
// Builds on the item.
#include "kernels/sort/splits.glsl"

void kernel(uint workgroup) {
  uint row = workgroup;
  const Stretch stretch = take_stretch(row);
  if (stretch.count == 0) return;
  const uvec2 found = find_splits(stretch);
  if (gl_LocalInvocationIndex == 0) store64(element(splits, workgroup, 8), found);
}
