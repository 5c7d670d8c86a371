// Cooperative matrices of M x N x K, and the way between their elements and a thread's numbers.
//
// A block is M rows by 16 columns. Four neighbouring lanes share each of its rows, and a lane has
// four numbers of each of kLines rows. Vulkan leaves open which lane holds which element of a
// matrix, so numbers go through shared memory unless Capabilities::quad_matrices says.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#if BFLOAT16
#extension GL_EXT_bfloat16 : require
#define Half bfloat16_t
#define encode_pair encode_pair_bfloat16
#else
#define Half float16_t
#define encode_pair encode_pair_float16
#endif

#define Left coopmat<Half, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<Half, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

const uint kBlock = 16;
const uint kLines = M * LANES / SUBGROUP_SIZE;
#define Block float[kLines][4]
#define LeftBlock Left[kBlock / K]
#define SumsBlock Sums[kBlock / N]

uint subgroup = thread / SUBGROUP_SIZE;

uint row_in_block(uint line) {
  return line * (SUBGROUP_SIZE / LANES) + thread % SUBGROUP_SIZE / LANES;
}

#if QUADS
// A lane's columns are two pairs, eight apart. Passing rows are staged so that the four are
// neighbours: this is where each goes.
uint staged_place(uint row) { return (row & ~14u) | (row >> 1 & 6u) | (row << 2 & 8u); }

Block from_sums(SumsBlock sums) {
  Block block;
  EACH (line, kLines)
    EACH (i, 4) block[line][i] = sums[0][4 * line + i];
  return block;
}

#define Totals Block

// Lanes swap pairs, so that each has four neighbouring columns.
Block from_totals(Totals own) {
  const bvec4 is_odd = bvec4(lane % 2 == 1);
  const vec4 lows = vec4(own[0][0], own[0][1], own[1][0], own[1][1]);
  const vec4 highs = vec4(own[0][2], own[0][3], own[1][2], own[1][3]);
  const vec4 other = subgroupShuffleXor(mix(highs, lows, is_odd), 1);
  const vec4 firsts = mix(lows, other, is_odd), seconds = mix(other, highs, is_odd);
  Block block;
  EACH (line, kLines)
    EACH (i, 4) block[line][i] = (i < 2 ? firsts : seconds)[2 * line + i % 2];
  return block;
}
uint total_lane = lane / 2 + lane % 2 * 2;

#define Halves coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#if BFLOAT16
// OpBitcast, which needs no 16-bit integers.
spirv_instruction(id = 124) Left as_left(Halves bits);

// Numbers come grown by half a unit, on average, so that truncating them rounds them at no cost.
const float kGrowth = 1 + 0.7213 / 256;
float16_t narrowed(float x) { return unpackFloat2x16(floatBitsToUint(x)).y; }
#else
Left as_left(Halves bits) { return bits; }
const float kGrowth = 1;
float16_t narrowed(float x) { return float16_t(x); }
#endif

LeftBlock to_left(Block block) {
  Halves bits = Halves(0.0);
  EACH (line, kLines)
    EACH (i, 4) bits[4 * line + i] = narrowed(block[line][i]);
  LeftBlock left = {as_left(bits)};
  return left;
}

void clear(out Totals totals) {
  EACH (line, kLines)
    EACH (i, 4) totals[line][i] = 0;
}

void add_product(inout Totals totals, uint n, Left left, Right right) {
  SumsBlock sums = {Sums(0.0)};
  EACH (line, kLines)
    EACH (i, 4) sums[0][4 * line + i] = totals[line][i];
  sums[0] = coopMatMulAdd(left, right, sums[0]);
  totals = from_sums(sums);
}

#define Factors float[kLines]
Factors row_factors(float factors[kLines]) { return factors; }

void scale_rows(inout Totals totals, Factors factors) {
  EACH (line, kLines)
    EACH (i, 4) totals[line][i] *= factors[line];
}
#else
uint staged_place(uint row) { return row; }
uint total_lane = lane;
const float kGrowth = 1;

#define Totals SumsBlock

// Each subgroup has room for a block in float32.
shared uvec4 exchange[THREADS / SUBGROUP_SIZE * M * LANES];
uint own_exchange = subgroup * M * LANES;

// Only some subgroups may get here, and lavapipe takes subgroupBarrier() for barrier(). The loads
// and stores of matrices themselves bring the lanes together.
void order_exchange() { subgroupMemoryBarrierShared(); }

Block from_sums(SumsBlock sums) {
  order_exchange();
  EACH (n, kBlock / N) coopMatStore(sums[n], exchange, own_exchange + n * N / 4, LANES, BY_ROWS);
  order_exchange();
  Block block;
  EACH (line, kLines) {
    const vec4 quad = uintBitsToFloat(exchange[own_exchange + row_in_block(line) * LANES + lane]);
    EACH (i, 4) block[line][i] = quad[i];
  }
  return block;
}

Block from_totals(Totals totals) { return from_sums(totals); }

LeftBlock to_left(Block block) {
  order_exchange();
  EACH (line, kLines) {
    const vec4 quad = as_quad(block[line]);
    const uvec2 own = uvec2(encode_pair(quad.x, quad.y), encode_pair(quad.z, quad.w));
    const uvec4 chunk = uvec4(own, subgroupShuffleXor(own, 1));
    if (lane % 2 == 0) exchange[own_exchange + row_in_block(line) * 2 + lane / 2] = chunk;
  }
  order_exchange();
  LeftBlock left;
  EACH (k, kBlock / K) coopMatLoad(left[k], exchange, own_exchange + k * K / 8, 2, BY_ROWS);
  return left;
}

void clear(out Totals totals) {
  EACH (n, kBlock / N) totals[n] = Sums(0.0);
}

void add_product(inout Totals totals, uint n, Left left, Right right) {
  totals[n] = coopMatMulAdd(left, right, totals[n]);
}

#define Factors Sums
Factors row_factors(float factors[kLines]) {
  order_exchange();
  EACH (line, kLines) {
    exchange[own_exchange + row_in_block(line) * LANES + lane] =
        floatBitsToUint(factors[line]).xxxx;
  }
  order_exchange();
  Sums sums;
  coopMatLoad(sums, exchange, own_exchange, LANES, BY_ROWS);
  return sums;
}

void scale_rows(inout Totals totals, Factors factors) {
  EACH (n, kBlock / N) totals[n] *= factors;
}
#endif
