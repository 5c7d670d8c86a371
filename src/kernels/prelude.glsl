// Opens every shader: extensions, the parameter block, the entry point and integer division.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#if HAS_INT64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif
#if HAS_FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if HAS_STORAGE8
#extension GL_EXT_shader_8bit_storage : require
#endif
#if HAS_STORAGE16
#extension GL_EXT_shader_16bit_storage : require
#endif
#if HAS_SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
#endif

// GLSL has no words for SPIR-V's float controls, so these go by number.
#extension GL_EXT_spirv_intrinsics : require
#if HAS_FLOAT_CONTROLS
spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
#endif
#if HAS_FLOAT16
spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
#endif

layout(local_size_x = THREADS) in;

// The grid is folded into rows, and the last row may run past the end.
#define GRID_POSITION (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)

// See graph/loop_guard.h. Its words are the address of the IndexFault, and the complaint to put
// there.
#ifdef GUARDS_LOOPS
#define ALL_WORDS (WORD_COUNT + 3)
#else
#define ALL_WORDS WORD_COUNT
#endif

#ifdef WORDS_IN_TABLE
// Several launches in one dispatch: their number, the first workgroup of each, then their words.
layout(buffer_reference, std430, buffer_reference_align = 4) restrict readonly buffer WordTable {
  uint launches;
  uint words[];
};
layout(push_constant, std430) uniform Push { WordTable table; }
push;

uint find_launch() {
  uint found = 0;
  for (uint left = push.table.launches; left > 1; left -= left / 2) {
    if (push.table.words[found + left / 2] <= GRID_POSITION) found += left / 2;
  }
  return found;
}
uint own_launch = find_launch();
#define FIRST_WORKGROUP push.table.words[own_launch]
#define WORD(slot) push.table.words[push.table.launches + own_launch * ALL_WORDS + slot]
#elif WORDS_IN_BUFFER
layout(buffer_reference, std430, buffer_reference_align = 4) restrict readonly buffer WordBuffer {
  uint words[ALL_WORDS];
};
layout(push_constant, std430) uniform Push { WordBuffer word_buffer; }
push;
#define WORD(slot) push.word_buffer.words[slot]
#else
layout(push_constant, std430) uniform Push { uint words[ALL_WORDS]; }
push;
#define WORD(slot) push.words[slot]
#endif

// A divisor in x, and in y the multiplier that stands in for it.
#define Divisor uvec2

// Exact for n below 2^31.
uint divide(uint n, Divisor divisor) {
  uint high, low;
  umulExtended(n, divisor.y, high, low);
  return (high + n) >> (findMSB(divisor.x - 1) + 1);
}

// Takes the lowest digit off n: returns n % divisor, and leaves n / divisor.
uint peel(inout uint n, Divisor divisor) {
  const uint quotient = divide(n, divisor);
  const uint remainder = n - quotient * divisor.x;
  n = quotient;
  return remainder;
}

#include "expr/maths.glsl"
#include "kernels/memory.glsl"

void kernel(uint workgroup);

void main() {
  uint workgroup = GRID_POSITION;
#ifdef FIRST_WORKGROUP
  workgroup -= FIRST_WORKGROUP;
#endif
  if (workgroup < WORKGROUPS) kernel(workgroup);
#ifdef INDEX_FAULT
  report_bad_index(INDEX_FAULT);
#endif
#ifdef GUARDS_LOOPS
  // The grid is one deep, which no compiler can know.
  uint rounds = 0;
  while (rounds <= gl_NumWorkGroups.z) ++rounds;
  bad_index = uvec2(WORD(WORD_COUNT + 2), ~0u);
  bad_index_size = rounds == 2 ? 0u : ~0u;
  report_bad_index(uvec2(WORD(WORD_COUNT), WORD(WORD_COUNT + 1)));
#endif
}
