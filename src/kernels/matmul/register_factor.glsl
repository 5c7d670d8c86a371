// One factor's way to the threads that multiply it: a slab of shared memory with a line of widened
// groups for each k.
#include "kernels/matmul/factor.glsl"

uvec4 OWN(held)[CHUNKS];

void OWN(fetch_slab)(uint k) {
  REPEAT(i, CHUNKS, {
    const uvec2 at = OWN(chunk_start)(i);
    if (OWN(has_chunk)(i)) OWN(held)[i] = OWN(chunk)(at.x, k + at.y);
  });
}

void OWN(share_chunk)(uvec2 at, uvec4 chunk) {
  const uint first = SLAB_START + at.y * SLAB_LINE + at.x / GROUP;
#if ALONG_K
  const uint word = at.x % GROUP * (4 / GROUP);
  REPEAT(i, VECTOR, {
    const uvec2 bits = encode_sum(element_of(chunk, i));
    memory[first + i * SLAB_LINE][word] = bits.x;
    if (GROUP == 2) memory[first + i * SLAB_LINE][word + 1] = bits.y;
  });
#else
  [[unroll]] for (int g = 0; g < VECTOR / GROUP; ++g) {
    Sum members[GROUP];
    REPEAT(i, GROUP, members[i] = element_of(chunk, g * GROUP + i));
    memory[first + g] = group_of(members);
  }
#endif
}

void OWN(share_slab)() {
  REPEAT(i, CHUNKS, {
    if (OWN(has_chunk)(i)) OWN(share_chunk)(OWN(chunk_start)(i), OWN(decoded)(OWN(held)[i]));
  });
}

// A thread's groups are a workgroup's width apart, so that neighbours read neighbouring groups.
uint OWN(group_start)(int g) {
  return (g * PICK(WORKERS_M, WORKERS_N) + PICK(worker.x, worker.y)) * GROUP;
}

// A thread's elements of line k.
void OWN(read_line)(uint k, out Sum line[PICK(BLOCK_M, BLOCK_N)]) {
  [[unroll]] for (int g = 0; g < line.length() / GROUP; ++g) {
    const uvec4 group = memory[SLAB_START + k * SLAB_LINE + OWN(group_start)(g) / GROUP];
    REPEAT(i, GROUP, line[g * GROUP + i] = member(group, i));
  }
}
