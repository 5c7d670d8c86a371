// Cooperative matrices, and how chunks become their elements with no trip through shared memory.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#if BFLOAT16
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#define Half bfloat16_t
#else
#define Half float16_t
#endif

#define Left coopmat<Half, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA>
#define Right coopmat<Half, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

// With Capabilities::quad_matrices, four lanes share a line of a matrix, and take turns at pairs of
// its elements. So if the words of each four chunks are transposed, a lane's elements of a line in
// two matrices make one chunk. Taking K in that order is harmless as long as both factors do.
uint shuffled(uint i) { return (i & ~30u) | (i >> 2 & 6u) | (i << 2 & 24u); }

Half half_of(uint word, int i) {
#if BFLOAT16
  return uintBitsToBFloat16EXT(unpackUint2x16(word)[i]);
#else
  return unpackFloat2x16(word)[i];
#endif
}
