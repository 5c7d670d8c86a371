// One factor's chunks. ALONG_K, THREADS_ALONG_K and WHOLE are its kernels::Fetch.
#if IS_PATCHES
#include "kernels/conv/patches.glsl"
#endif

// A chunk is held as it was fetched, and decoded when it is used.
#if IS_QUANTIZED
#include "kernels/matmul/quantized.glsl"
uvec4 OWN(decoded)(uvec4 held) { return decode_codes(held); }
#else
uvec4 OWN(decoded)(uvec4 held) { return held; }
#endif

// One accessor's width of elements.
uvec4 OWN(piece)(uint outer, uint k) {
#if IS_PATCHES
  return fetch_patch(batch, outer, k);
#elif IS_QUANTIZED
  return fetch_codes(outer, k);
#else
  return OWN(pack0)(OWN(fetch)(batch, outer, k))[0];
#endif
}

// Past the end of K, both factors are zero. Single loads are masked, since each would otherwise
// wait behind a branch.
uvec4 OWN(piece_or_zero)(uint outer, uint k) {
#if WHOLE_LOOPS
  return OWN(piece)(outer, k);
#elif WHOLE && ALONG_K == THREADS_ALONG_K
  if (k >= k_end) return uvec4(0);
  return OWN(piece)(outer, k);
#else
  const uint width = WHOLE > 0 ? VECTOR : 1;
  return OWN(piece)(outer, min(k, (k_end - 1) / width * width)) & (k < k_end ? ~0u : 0u);
#endif
}

// The chunk that starts at `line` in the tile. Past the end of its outer axis a factor repeats
// itself, which takes no test in the loop and only reaches results that are never stored.
uvec4 OWN(chunk)(uint line, uint k) {
  const uint width = ALONG_K > 0 ? 1 : VECTOR;
  const uint outer =
      min(PICK(corner.x, corner.y) + line, (PICK(rows, columns) - 1) / width * width);
#if WHOLE_LOOPS && FETCHES_PAST
  // Only what is fetched ahead can be past the end, and that is never multiplied.
  k = min(k, k_end - VECTOR / width);
#endif
#if WHOLE
  return OWN(piece_or_zero)(outer, k);
#else
  uvec4 chunk = uvec4(0);
  REPEAT(i, VECTOR, insert_element(chunk, i, OWN(piece_or_zero)(outer, k + i)));
  return chunk;
#endif
}

// A workgroup fetches a step of the factor together, and each thread takes up to CHUNKS of it.
bool OWN(has_chunk)(int i) {
  const uint count = TILE_OUTER * TILE_K / VECTOR;
  return (i + 1) * THREADS <= count || i * THREADS + thread < count;
}

// As (line, k).
uvec2 OWN(chunk_start)(int i) {
  const uint index = i * THREADS + thread;
  const uvec2 size = ALONG_K > 0 ? uvec2(1, VECTOR) : uvec2(VECTOR, 1);
  const uvec2 count = uvec2(TILE_OUTER, TILE_K) / size;
#if THREADS_ALONG_K
  return size * uvec2(index / count.y, index % count.y);
#else
  return size * uvec2(index % count.x, index / count.x);
#endif
}
