// A few rows times one or two matrices, as tiling.h cuts them up. Most such products are over in
// little more than one trip to memory, so a thread issues every load that it can before it waits.

const uint TEAMS = THREADS / SLICES;
const uint STEP = SLICES * BLOCKS * DEPTH;

// The remainder tells the compiler the range, which simplifies the arithmetic on it.
uint thread = gl_LocalInvocationIndex % THREADS;
uint slice = ALONG_K ? thread % SLICES : thread / TEAMS;
uint team = ALONG_K ? thread / SLICES : thread % TEAMS;

uint batch;
uint part;
uint first_row;
uint first_column;  // of the workgroup
uint k_end;

// Past the end, rows and columns repeat. They only reach results that are never stored.
uint row_at(uint i) { return min(first_row + i, rows - 1); }

#include "kernels/matvec/block.glsl"
#include "kernels/matvec/row.glsl"
#include "kernels/matvec/sums.glsl"

Block blocks[BLOCKS][MATRICES];

uint block_start(uint step, uint block) { return step + (block * SLICES + slice) * DEPTH; }

void fetch_step(uint step) {
  [[unroll]] for (uint block = 0; block < BLOCKS; ++block) {
    [[unroll]] for (uint matrix = 0; matrix < MATRICES; ++matrix) {
      blocks[block][matrix] = fetch_block(matrix, min(block_start(step, block), k_end - DEPTH));
    }
  }
}

void multiply_block(uint block, uint k) {
  row_Data data[ROWS];
  [[unroll]] for (uint i = 0; i < ROWS; ++i) {
    data[i] = row_fetch(batch, row_at(i), min(k, k_end - DEPTH));
  }
  Sum terms[SUMS];
  [[unroll]] for (uint s = 0; s < SUMS; ++s) { terms[s] = IS_QUANTIZED == 1 ? ZERO : sums[s]; }
  [[unroll]] for (int e = 0; e < DEPTH; ++e) {
    Sum elements[ROWS];
    [[unroll]] for (uint i = 0; i < ROWS; ++i) {
      elements[i] = row_element(data[i], e, statistics[i]);
    }
    [[unroll]] for (int j = 0; j < MATRICES * COLUMNS; ++j) {
      const Sum weight = weight_of(blocks[block][j / COLUMNS], j % COLUMNS, e);
      [[unroll]] for (uint i = 0; i < ROWS; ++i) {
        terms[j * ROWS + i] = add(mul(elements[i], weight), terms[j * ROWS + i]);
      }
    }
  }
  [[unroll]] for (uint s = 0; s < SUMS; ++s) {
#if IS_QUANTIZED
    terms[s] = terms[s] * blocks[block][s / ROWS / COLUMNS].scales[s / ROWS % COLUMNS] + sums[s];
#endif
    sums[s] = k < k_end ? terms[s] : sums[s];
  }
}

void multiply_step(uint step) {
  [[unroll]] for (uint block = 0; block < BLOCKS; ++block) {
    multiply_block(block, block_start(step, block));
  }
}

void kernel(uint workgroup) {
  first_row = peel(workgroup, row_tiles) * ROWS;
  first_column = peel(workgroup, column_tiles) * TEAMS * COLUMNS;
  part = peel(workgroup, parts);
  batch = workgroup;
  const uint k_begin = part * part_depth;
  k_end = min(k_begin + part_depth, depth);

  fetch_step(k_begin);
  start_sums();
  find_statistics();
  multiply_step(k_begin);
  for (uint step = k_begin + STEP; step < k_end; step += STEP) {
    fetch_step(step);
    multiply_step(step);
  }
  store_sums();
}
