// Attention on cooperative matrices. Queries, scores and totals stay in registers, while keys and
// values pass through shared memory, fetched a step ahead.
//
// KEY_GROUPS subgroups share each row and divide each step's keys, which shortens small problems.
#include "kernels/attention/fragments.glsl"
#include "kernels/attention/tile.glsl"

const uint kSubgroups = THREADS / SUBGROUP_SIZE;
const uint kRowBlocks = ROWS * KEY_GROUPS / kSubgroups / M;  // of one subgroup
const uint kKeyBlocks = KEYS / KEY_GROUPS / K;

// Sizes in chunks. Odd pitches keep neighbouring rows in different banks.
const uint kHeadChunks = HEAD / 8, kHeadPitch = kHeadChunks + 1;
const uint kValueChunks = VALUE / 8, kValuePitch = kValueChunks + 1;
const uint kValuesStart = KEYS * kHeadPitch;
const uint kQueryLoads = (ROWS * kHeadChunks + THREADS - 1) / THREADS;
const uint kKeyLoads = (KEYS * kHeadChunks + THREADS - 1) / THREADS;
const uint kValueLoads = (KEYS * kValueChunks + THREADS - 1) / THREADS;

#if MASKED
const uint kMaskChunk = 128 / MASK_BITS, kMaskChunks = KEYS / kMaskChunk;
const uint kMaskStart = kValuesStart + KEYS * kValuePitch;
const uint kMaskLoads = (ROWS * kMaskChunks + THREADS - 1) / THREADS;
CHUNK_LOADER(mask_chunk, mask, keys, kMaskChunk, MASK_BITS)
uvec4 next_mask[kMaskLoads];
#endif

// Holds the queries, then each step's keys, values and mask, then the results.
shared uvec4 stage[STAGE_CHUNKS];

// A row's top may lag until a weight would pass 2^8, so most steps never look across a row.
const float kMostLag = 8.0 / kBitsPerScore;

uint thread = gl_LocalInvocationIndex;
uint own_row = gl_SubgroupID / KEY_GROUPS * (kRowBlocks * M);
uint own_key = gl_SubgroupID % KEY_GROUPS * (kKeyBlocks * K);

uvec4 next_keys[kKeyLoads];
uvec4 next_values[kValueLoads];

Left queries[kRowBlocks][HEAD / K];
Sums scores[kRowBlocks][kKeyBlocks][kParts];
Sums tops[kRowBlocks];  // these two repeat along each row
Sums sums[kRowBlocks];
Sums totals[kRowBlocks][VALUE / N];

void fetch_step(Tile tile, uint first) {
  const uint end = min(tile.end_key, first + KEYS);
  [[unroll]] for (uint i = 0; i < kKeyLoads; ++i) {
    const uint at = i * THREADS + thread, key = first + at / kHeadChunks;
    next_keys[i] = key_chunk(tile.batch, key, at % kHeadChunks * 8, key < end);
  }
  [[unroll]] for (uint i = 0; i < kValueLoads; ++i) {
    const uint at = i * THREADS + thread, key = first + at / kValueChunks;
    next_values[i] = value_chunk(tile.batch, key, at % kValueChunks * 8, key < end);
  }
#if MASKED
  [[unroll]] for (uint i = 0; i < kMaskLoads; ++i) {
    const uint at = i * THREADS + thread, row = tile.row + at / kMaskChunks;
    const uint key = first + at % kMaskChunks * kMaskChunk;
    next_mask[i] = mask_chunk(tile.batch, row, key, row < rows && key < end);
  }
#endif
}

// Puts a thread's load i in a padded array of `height` rows of `width` chunks.
void stage_chunk(uint start, uint height, uint width, uint i, uvec4 chunk) {
  const uint at = i * THREADS + thread;
  const bool is_inside = (i + 1) * THREADS <= height * width || at < height * width;
  if (is_inside) stage[start + at + at / width] = chunk;
}

void stage_step() {
  [[unroll]] for (uint i = 0; i < kKeyLoads; ++i)
    stage_chunk(0, KEYS, kHeadChunks, i, next_keys[i]);
  [[unroll]] for (uint i = 0; i < kValueLoads; ++i) {
    stage_chunk(kValuesStart, KEYS, kValueChunks, i, next_values[i]);
  }
#if MASKED
  [[unroll]] for (uint i = 0; i < kMaskLoads; ++i) {
    stage_chunk(kMaskStart, ROWS, kMaskChunks, i, next_mask[i]);
  }
#endif
}

// What the mask adds to element i of the Sums that start at this row and key of the step.
float staged_bias(uint row, uint key, int i) {
#if MASKED
  const uint column = cell_column(i), bit = column % kMaskChunk * MASK_BITS;
  const uint block = kMaskStart + row * (kMaskChunks + 1) + key / kMaskChunk;
  const uint cell = cell_row(i) * (kMaskChunks + 1) + column / kMaskChunk;
  const uint word = stage[block + cell][bit / 32];
  return MASK_BITS == 32 ? uintBitsToFloat(word) : DECODE(uvec2(word >> bit % 32 & 0xffff, 0));
#else
  return 0.0;
#endif
}

void start(Tile tile) {
  uvec4 chunks[kQueryLoads];
  [[unroll]] for (uint i = 0; i < kQueryLoads; ++i) {
    const uint at = i * THREADS + thread, row = tile.row + at / kHeadChunks;
    chunks[i] =
        query_chunk(tile.batch, row, at % kHeadChunks * 8, row < min(rows, tile.row + ROWS));
  }
  fetch_step(tile, tile.first_key);
  learn_layout();
  [[unroll]] for (uint i = 0; i < kQueryLoads; ++i)
    stage_chunk(0, ROWS, kHeadChunks, i, chunks[i]);
  barrier();
  [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
    [[unroll]] for (uint d = 0; d < HEAD / K; ++d) {
      const uint at = (own_row + r * M) * kHeadPitch + d * K / 8;
      coopMatLoad(queries[r][d], stage, at, kHeadPitch, BY_ROWS);
    }
    tops[r] = Sums(kNoTop);
    sums[r] = Sums(0.0);
    [[unroll]] for (uint d = 0; d < VALUE / N; ++d)
      totals[r][d] = Sums(0.0);
  }
}

// Loops over this subgroup's Sums of scores: block c of row block r.
#define EACH_SCORES(r, c)                                     \
  [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) [[unroll]] \
    for (uint c = 0; c < kKeyBlocks * kParts; ++c)
#define SCORES(r, c) scores[r][c / kParts][c % kParts]
#define EACH_CELL(i) [[unroll]] for (int i = 0; i < cells.length(); ++i)

void multiply_keys() {
  EACH_SCORES(r, c) SCORES(r, c) = Sums(0.0);
  [[unroll]] for (uint d = 0; d < HEAD / K; ++d) {
    [[unroll]] for (uint c = 0; c < kKeyBlocks * kParts; ++c) {
      Right block;
      const uint at = (own_key + c * N) * kHeadPitch + d * K / 8;
      coopMatLoad(block, stage, at, kHeadPitch, BY_COLUMNS);
      [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
        SCORES(r, c) = coopMatMulAdd(queries[r][d], block, SCORES(r, c));
      }
    }
  }
}

void scale_and_mask(Tile tile, uint first) {
  const uint row = tile.row + own_row, key = first + own_key;
  EACH_SCORES(r, c) EACH_CELL(i) {
    SCORES(r, c)[i] = scaled(SCORES(r, c)[i], staged_bias(own_row + r * M, own_key + c * N, i));
  }
  if (key + kKeyBlocks * K <= visible_end(tile, row)) return;
  EACH_SCORES(r, c) EACH_CELL(i) {
    const int seen = int(visible_end(tile, row + r * M + cell_row(i)) - key - cell_column(i));
    SCORES(r, c)[i] = int(c * N) < seen ? SCORES(r, c)[i] : -kInfinity;
  }
}

void raise_tops() {
  Sums highest[kRowBlocks] = tops;
  EACH_SCORES(r, c) EACH_CELL(i) highest[r][i] = max(highest[r][i], SCORES(r, c)[i]);
  float lag = 0;
  [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
    EACH_CELL(i) lag = max(lag, highest[r][i] - tops[r][i]);
  }
  if (!subgroupAny(lag > kMostLag)) return;

  [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
    Sums raised = row_maxima(highest[r]);
    EACH_CELL(i) {
      const float shrink = weight(tops[r][i], raised[i]);
      sums[r][i] *= shrink;
      [[unroll]] for (uint d = 0; d < VALUE / N; ++d)
        totals[r][d][i] *= shrink;
    }
    tops[r] = raised;
  }
}

void multiply_values() {
  EACH_SCORES(r, c) EACH_CELL(i) SCORES(r, c)[i] = weight(SCORES(r, c)[i], tops[r][i]);
  Left weights[kKeyBlocks][kRowBlocks];
  if (left_like_sums) {
    [[unroll]] for (uint i = 0; i < kKeyBlocks * kRowBlocks; ++i) {
      const uint c = i / kRowBlocks, r = i % kRowBlocks;
      weights[c][r] = left_in_registers(scores[r][c]);
    }
  } else {
    [[unroll]] for (uint i = 0; i < kKeyBlocks * kRowBlocks; ++i) {
      const uint c = i / kRowBlocks, r = i % kRowBlocks;
      weights[c][r] = left_through_memory(scores[r][c]);
    }
  }
  [[unroll]] for (uint c = 0; c < kKeyBlocks; ++c) {
    [[unroll]] for (uint d = 0; d < VALUE / N; ++d) {
      Right block;
      const uint at = kValuesStart + (own_key + c * K) * kValuePitch + d * N / 8;
      coopMatLoad(block, stage, at, kValuePitch, BY_ROWS);
      [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
        totals[r][d] = coopMatMulAdd(weights[c][r], block, totals[r][d]);
      }
    }
    // A product with ones sums each row, and sums the weights as they were rounded.
    [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
      sums[r] = coopMatMulAdd(weights[c][r], Right(half_t(1.0)), sums[r]);
    }
  }
}

// Results leave in passes of M rows by PASS dims from each subgroup. A row of the stage has those
// totals, then its top and its sum.
const uint kTopAt = PASS / 4, kSumAt = kTopAt + N / 4, kPassPitch = kSumAt + N / 4 + 1;

void merge_key_groups(Tile tile, uint block, uint first_dim) {
  const uint kQuads = kSubgroups / KEY_GROUPS * M * PASS / 4;
  [[unroll]] for (uint i = 0; i < (kQuads + THREADS - 1) / THREADS; ++i) {
    const uint at = i * THREADS + thread, quad = at % (PASS / 4), line = at / (PASS / 4);
    if (kQuads % THREADS != 0 && at >= kQuads) break;
    const uint first = (line / M * KEY_GROUPS * M + line % M) * kPassPitch;
    float top = kNoTop, sum = 0;
    vec4 total = vec4(0);
    [[unroll]] for (uint g = 0; g < KEY_GROUPS; ++g) {
      top = max(top, uintBitsToFloat(stage[first + g * M * kPassPitch + kTopAt].x));
    }
    [[unroll]] for (uint g = 0; g < KEY_GROUPS; ++g) {
      const uint from = first + g * M * kPassPitch;
      const float shrink = weight(uintBitsToFloat(stage[from + kTopAt].x), top);
      sum += shrink * uintBitsToFloat(stage[from + kSumAt].x);
      total += shrink * uintBitsToFloat(stage[from + quad]);
    }
    const uint row = tile.row + (line / M * kRowBlocks + block) * M + line % M;
    finish(tile.slab, row, first_dim + 4 * quad, total, top, sum);
  }
}

void write_results(Tile tile) {
  const uint own = gl_SubgroupID * M * kPassPitch;
  [[unroll]] for (uint r = 0; r < kRowBlocks; ++r) {
    [[unroll]] for (uint dim = 0; dim < VALUE; dim += PASS) {
      barrier();
      [[unroll]] for (uint d = 0; d < PASS / N; ++d) {
        coopMatStore(totals[r][dim / N + d], stage, own + d * N / 4, kPassPitch, BY_ROWS);
      }
      if (dim == 0) {
        coopMatStore(tops[r], stage, own + kTopAt, kPassPitch, BY_ROWS);
        coopMatStore(sums[r], stage, own + kSumAt, kPassPitch, BY_ROWS);
      }
      barrier();
      merge_key_groups(tile, r, dim);
    }
  }
}

void kernel(uint workgroup) {
  const Tile tile = find_tile(workgroup);
  start(tile);
  for (uint first = tile.first_key; first < tile.end_key; first += KEYS) {
    barrier();
    stage_step();
    barrier();
    fetch_step(tile, first + KEYS);
    multiply_keys();
    scale_and_mask(tile, first);
    raise_tops();
    multiply_values();
  }
  write_results(tile);
}
