// What every product kernel starts from: its workgroup's tile, and a way to treat both factors
// alike.
#include "kernels/matmul/element.glsl"
#include "kernels/repeat.glsl"

// Code for a factor is included twice, with PICK choosing A's side or B's. So no shader holds code
// for a layout that it does not meet. A factor's outer axis is the rows for A and the columns for
// B.
#define OWN(name) PICK(a_##name, b_##name)
#define TILE_OUTER PICK(TILE_M, TILE_N)

// The remainder tells the compiler the range, which simplifies the arithmetic on it.
uint thread = gl_LocalInvocationIndex % THREADS;

uint batch;
uint part;
uvec2 corner;  // the tile's first row and column
uint k_begin;
uint k_end;

// False for a workgroup that only pads the last band.
bool find_tile(uint workgroup) {
  const uint row_in_band = peel(workgroup, band_tiles);
  const uint column = peel(workgroup, column_tiles);
  const uint row = peel(workgroup, bands) * band_tiles.x + row_in_band;
  corner = uvec2(row * TILE_M, column * TILE_N);
  part = peel(workgroup, parts);
  batch = workgroup;
  k_begin = part * part_depth;
  k_end = min(k_begin + part_depth, depth);
  return corner.x < rows;
}

// What the epilogue reads for a vector of results. One past the edge is clamped and not skipped, so
// that loads do not wait behind branches.
out_Data fetch_for_store(uvec2 at) {
  return out_fetch(batch, min(at.x, rows - 1), min(at.y, columns - out_WIDTH), part);
}

void store_if_inside(uvec2 at, out_Data data, Results results[out_WIDTH]) {
  if (at.x < rows && at.y < columns) out_store(batch, at.x, at.y, part, data, results);
}
