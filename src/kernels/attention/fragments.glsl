// Cooperative matrices of M x N x K, and the steps of a softmax that cross their elements.
//
// Vulkan leaves open which lane holds which element. Matrices of one type agree, which is enough
// for elementwise maths. For the rest, each subgroup learns the layout when it starts.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#if BFLOAT16
#extension GL_EXT_bfloat16 : require
#define half_t bfloat16_t
#define encode_pair encode_pair_bfloat16
#else
#define half_t float16_t
#define encode_pair encode_pair_float16
#endif

#define Left coopmat<half_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<half_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

// How many Sums, side by side, are as wide as a Left.
const uint kParts = K / N;

// Each subgroup has room for a Left in float32.
const uint kExchangeChunks = M * K / 4;
shared uvec4 exchange[THREADS / SUBGROUP_SIZE * kExchangeChunks];
uint own_exchange = gl_SubgroupID * kExchangeChunks;

Sums cells;           // row * N + column, for each element
bool left_like_sums;  // whether left_in_registers() is right

uint cell_row(int i) { return uint(cells[i]) / N; }
uint cell_column(int i) { return uint(cells[i]) % N; }

// The guess that needs no memory: a lane's elements of a Left are pairs from each part in turn.
Left left_in_registers(Sums parts[kParts]) {
  Left left = Left(half_t(0.0));
  [[unroll]] for (int part = 0; part < kParts; ++part) {
    [[unroll]] for (int i = 0; i < cells.length(); ++i) {
      const int at = (i / 2 * int(kParts) + part) * 2 + i % 2;
      if (at < left.length()) left[at] = half_t(parts[part][i]);
    }
  }
  return left;
}

Left left_through_memory(Sums parts[kParts]) {
  subgroupBarrier();
  [[unroll]] for (uint part = 0; part < kParts; ++part) {
    coopMatStore(parts[part], exchange, own_exchange + part * N / 4, K / 4, BY_ROWS);
  }
  // Round in place, since a device need not have 16-bit sums.
  [[unroll]] for (uint first = 0; first < M * K / 8; first += SUBGROUP_SIZE) {
    const uint chunk = min(first + gl_SubgroupInvocationID, M * K / 8 - 1);
    subgroupBarrier();
    const vec4 a = uintBitsToFloat(exchange[own_exchange + 2 * chunk]);
    const vec4 b = uintBitsToFloat(exchange[own_exchange + 2 * chunk + 1]);
    subgroupBarrier();
    if (first + gl_SubgroupInvocationID == chunk) {
      exchange[own_exchange + chunk] = uvec4(encode_pair(a.x, a.y), encode_pair(a.z, a.w),
                                             encode_pair(b.x, b.y), encode_pair(b.z, b.w));
    }
  }
  subgroupBarrier();
  Left left;
  coopMatLoad(left, exchange, own_exchange, K / 8, BY_ROWS);
  return left;
}

void learn_layout() {
  for (uint chunk = gl_SubgroupInvocationID; chunk < M * N / 4; chunk += SUBGROUP_SIZE) {
    exchange[own_exchange + chunk] = floatBitsToUint(vec4(4 * chunk + uvec4(0, 1, 2, 3)));
  }
  subgroupBarrier();
  coopMatLoad(cells, exchange, own_exchange, N / 4, BY_ROWS);

  // Take distinct numbers, which rounding keeps, both ways.
  const uint kNormalBits = 0x2000;
  Sums parts[kParts];
  [[unroll]] for (uint part = 0; part < kParts; ++part) {
    parts[part] = cells;
    [[unroll]] for (int i = 0; i < cells.length(); ++i) {
      parts[part][i] = DECODE(uvec2(kNormalBits + part * M * N + uint(cells[i]), 0));
    }
  }
  Left quick = left_in_registers(parts), sure = left_through_memory(parts);
  bool same = true;
  [[unroll]] for (int i = 0; i < sure.length(); ++i) {
    if (float(quick[i]) != float(sure[i])) same = false;
  }
  left_like_sums = subgroupAll(same);
}

// Gives each element the greatest value in its row. Only some subgroups may call this, and lavapipe
// takes subgroupBarrier() for barrier(). The store itself brings the lanes together.
Sums row_maxima(Sums values) {
  subgroupMemoryBarrierShared();
  coopMatStore(values, exchange, own_exchange, N / 4, BY_ROWS);
  subgroupMemoryBarrierShared();
  [[unroll]] for (int i = 0; i < values.length(); ++i) {
    [[unroll]] for (uint chunk = 0; chunk < N / 4; ++chunk) {
      const vec4 row = uintBitsToFloat(exchange[own_exchange + cell_row(i) * (N / 4) + chunk]);
      values[i] = max(values[i], max(max(row.x, row.y), max(row.z, row.w)));
    }
  }
  return values;
}
