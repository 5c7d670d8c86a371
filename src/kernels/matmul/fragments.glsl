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

#define ANY_DIRECT (A_IS_DIRECT + B_IS_DIRECT > 0)
const bvec2 DIRECT = bvec2(A_IS_DIRECT, B_IS_DIRECT);

#if ANY_DIRECT
// With Capabilities::quad_matrices, four lanes share a row of a Left or a column of a Right. Their
// four chunks are a run of K that makes two matrices. This takes K out of order, which is harmless
// as long as both factors agree.
#define RUN 32

// Where element k goes in shared memory: the words of a run's chunks are transposed.
uint shared_k(uint k) { return (k & ~30u) | (k >> 2 & 6u) | (k << 2 & 24u); }

Half half_of(uint word, int i) {
#if BFLOAT16
  return uintBitsToBFloat16EXT(unpackUint2x16(word)[i]);
#else
  return unpackFloat2x16(word)[i];
#endif
}

// Makes a Left or a Right the first or second matrix of a run, from the chunks of a lane's lines.
#define SET_ELEMENTS(matrix, near, far, which)                               \
  [[unroll]] for (int e = 0; e < 8; ++e) {                                   \
    matrix[e] = half_of((e < 4 ? near : far)[2 * which + e / 2 % 2], e % 2); \
  }
#else
#define RUN MATRIX_K

uint shared_k(uint k) { return k; }
#endif
