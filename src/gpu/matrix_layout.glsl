// Tests Capabilities::quad_matrices for matrices of Half. Lane l must hold two lines, l / 4 and
// l / 4 + 8, of 16 x 16 operands: rows of the left one and of the sums, and columns of the right
// one. Of each it must hold the elements 0, 1, 8 and 9, counted from 2 * (l % 4).
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x = 32) in;
layout(buffer_reference, std430) buffer Verdicts { uint agrees[32]; };
layout(push_constant) uniform Push { Verdicts verdicts; };

shared Half numbers[256];
shared float wide_numbers[256];

void main() {
  const uint lane = gl_LocalInvocationIndex;
  for (uint i = lane; i < 256; i += 32) {
    numbers[i] = Half(float(i));
    wide_numbers[i] = float(i);
  }
  barrier();
  coopmat<Half, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> left;
  coopmat<Half, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB> right;
  coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> sums;
  coopMatLoad(sums, wide_numbers, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(left, numbers, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(right, numbers, 0, 16, gl_CooperativeMatrixLayoutColumnMajor);

  bool agrees = left.length() == 8 && right.length() == 8 && sums.length() == 8;
  for (int i = 0; agrees && i < 8; ++i) {
    const float number = (lane / 4 + i / 4 * 8) * 16 + lane % 4 * 2 + i / 2 % 2 * 8 + i % 2;
    agrees = float(left[i]) == number && float(right[i]) == number && sums[i] == number;
  }
  verdicts.agrees[lane] = uint(agrees);
}
