// What every product kernel starts from: its workgroup's tile, and the chunks of its factors.
//
// Functions take the `side` of a factor, which is a constant once they are inlined. A factor's
// outer axis is the result's rows for A and its columns for B.
#include "kernels/matmul/element.glsl"

const int A = 0;
const int B = 1;
const uvec2 TILE = uvec2(TILE_M, TILE_N);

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
  corner = uvec2(row, column) * TILE;
  part = peel(workgroup, parts);
  batch = workgroup;
  k_begin = part * part_depth;
  k_end = min(k_begin + part_depth, depth);
  return corner[A] < rows;
}

#if A_IS_PATCHES || B_IS_PATCHES
#include "kernels/conv/patches.glsl"
#endif

// One accessor's width of elements.
uvec4 fetch_piece(int side, uint outer, uint k) {
#if A_IS_PATCHES
  if (side == A) return fetch_patch(batch, outer, k);
#else
  if (side == A) return a_pack0(a_fetch(batch, outer, k))[0];
#endif
#if B_IS_PATCHES
  return fetch_patch(batch, outer, k);
#else
  return b_pack0(b_fetch(batch, outer, k))[0];
#endif
}

// Where to prefetch a step from. With WHOLE_STEPS nothing tests K, so the last step stands in for
// those past the end.
uint step_start(uint k) { return WHOLE_STEPS ? min(k, k_end - TILE_K) : k; }

// Past the end of K, both factors are zero. Past the end of its outer axis a factor repeats
// itself, which takes no test in the loop and only reaches results that are never stored.
uvec4 fetch_padded(int side, uint outer, uint k) {
  const uint width = WHOLE[side] && !ALONG_K[side] ? VECTOR : 1;
  const uint inside = min(corner[side] + outer, uvec2(rows, columns)[side] - width);
  uvec4 piece = uvec4(0);
  if (WHOLE_STEPS || k < k_end) piece = fetch_piece(side, inside, k);
  return piece;
}

// The chunk that starts at `outer` in the tile.
uvec4 fetch_chunk(int side, uint outer, uint k) {
  if (WHOLE[side]) return fetch_padded(side, outer, k);
  uvec4 chunk = uvec4(0);
  [[unroll]] for (int i = 0; i < VECTOR; ++i) {
    insert_element(chunk, i, fetch_padded(side, outer, k + i));
  }
  return chunk;
}

// When a workgroup fetches a step of a factor together: how many chunks there are, how many each
// thread takes, and where its i-th one starts, as (outer, k).
#define STEP_CHUNKS(side) (TILE[side] * TILE_K / VECTOR)
#define THREAD_CHUNKS(side) ((STEP_CHUNKS(side) + THREADS - 1) / THREADS)
const uint MOST_THREAD_CHUNKS = max(THREAD_CHUNKS(A), THREAD_CHUNKS(B));

bool has_chunk(int side, uint i) {
  return (i + 1) * THREADS <= STEP_CHUNKS(side) || i * THREADS + thread < STEP_CHUNKS(side);
}

uvec2 chunk_start(int side, uint i) {
  const uint index = i * THREADS + thread;
  const uvec2 size = ALONG_K[side] ? uvec2(1, VECTOR) : uvec2(VECTOR, 1);
  const uvec2 count = uvec2(TILE[side], TILE_K) / size;
  return size * (THREADS_ALONG_K[side] ? uvec2(index / count.y, index % count.y)
                                       : uvec2(index % count.x, index / count.x));
}
