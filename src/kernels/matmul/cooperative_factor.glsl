// One factor's way into cooperative matrices. It is staged in shared memory, where all subgroups
// load it, or it IS_DIRECT: each lane's chunks become its matrix elements as they are.
#include "kernels/matmul/factor.glsl"

// Direct results need B's columns shuffled.
uvec4 OWN(line_chunk)(uint line, uint k) {
#if PICK(0, DIRECT_RESULTS) && ALONG_K
  line = shuffled(line);
#endif
  return OWN(chunk)(line, k);
}

#if IS_DIRECT
// A lane has two lines of each matrix, and a chunk of each line makes the two matrices of a run.
uvec4 OWN(held)[SLOTS][RUNS][FRAGMENTS][2];

void OWN(fetch_fragment)(int slot, int run, int i, uint k) {
  const uint line = OWN(fragment_start)(i) + lane / 4;
  k += run_start(run) + lane % 4 * VECTOR;
  REPEAT(far, 2, OWN(held)[slot][run][i][far] = OWN(line_chunk)(line + 8 * far, k));
}

void OWN(fetch_step)(int slot, uint k) {
  REPEAT(run, RUNS, REPEAT(i, FRAGMENTS, OWN(fetch_fragment)(slot, run, i, k)));
}

void OWN(share_slab)(int slot, uint base) {}

PICK(Left, Right) OWN(fragment)(int slot, uint base, int run, int matrix, int i) {
  const uvec4 near = OWN(decoded)(OWN(held)[slot][run][i][0]);
  const uvec4 far = OWN(decoded)(OWN(held)[slot][run][i][1]);
  PICK(Left, Right) fragment = PICK(Left, Right)(Half(0.0));
  REPEAT(e, 8, fragment[e] = half_of((e < 4 ? near : far)[2 * matrix + e / 2 % 2], e % 2));
  return fragment;
}
#else
uvec4 OWN(held)[SLOTS][CHUNKS];

void OWN(fetch_step)(int slot, uint k) {
  REPEAT(i, CHUNKS, {
    const uvec2 at = OWN(chunk_start)(i);
    if (OWN(has_chunk)(i)) OWN(held)[slot][i] = OWN(line_chunk)(at.x, k + at.y);
  });
}

void OWN(share_chunk)(uint base, uvec2 at, uvec4 chunk) {
#if !ALONG_K
  at = uvec2(ANY_DIRECT > 0 ? shuffled(at.y) : at.y, at.x);
#endif
  const uint line = base + SLAB_START + at.x * SLAB_LINE;
#if ALONG_K && ANY_DIRECT || !ALONG_K && PICK(0, DIRECT_RESULTS)
  REPEAT(word, 4, memory[line + at.y / 32 * 4 + word][at.y / VECTOR % 4] = chunk[word]);
#else
  memory[line + at.y / VECTOR] = chunk;
#endif
}

void OWN(share_slab)(int slot, uint base) {
  REPEAT(i, CHUNKS, {
    if (OWN(has_chunk)(i))
      OWN(share_chunk)(base, OWN(chunk_start)(i), OWN(decoded)(OWN(held)[slot][i]));
  });
}

PICK(Left, Right) OWN(fragment)(int slot, uint base, int run, int matrix, int i) {
  const uvec2 start = uvec2(OWN(fragment_start)(i), run_start(run) + matrix * MATRIX_K);
  const uvec2 at = ALONG_K > 0 ? start : start.yx;
  PICK(Left, Right) fragment;
  coopMatLoad(fragment, memory, base + SLAB_START + at.x * SLAB_LINE + at.y / VECTOR, SLAB_LINE,
              ALONG_K == PICK(1, 0) ? BY_ROWS : BY_COLUMNS);
  return fragment;
}
#endif
