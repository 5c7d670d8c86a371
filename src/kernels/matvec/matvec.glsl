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
#include "kernels/matvec/sums.glsl"

Block blocks[BLOCKS][MATRICES];

#if IS_STAGED
#include "kernels/matvec/staged_rows.glsl"
#else
// Rows that go straight from memory to the threads that multiply them.
row_Data row_blocks[BLOCKS][ROWS];

void fetch_rows() {}
void stage_rows() {}
void fetch_row_block(uint block, uint i, uint k) {
  row_blocks[block][i] = row_fetch(batch, row_at(i), k);
}
Sum row_element(uint block, uint i, uint k, int e) { return row_value0(row_blocks[block][i], e); }
#endif

uint block_start(uint step, uint block) { return step + (block * SLICES + slice) * DEPTH; }

// A block past the end of K repeats the last, and its products are dropped.
void fetch_step(uint step) {
  [[unroll]] for (uint block = 0; block < BLOCKS; ++block) {
    const uint k = min(block_start(step, block), k_end - DEPTH);
    [[unroll]] for (uint matrix = 0; matrix < MATRICES; ++matrix) {
      blocks[block][matrix] = fetch_block(matrix, k);
    }
    [[unroll]] for (uint i = 0; i < ROWS; ++i) { fetch_row_block(block, i, k); }
  }
}

#if !IN_HALVES
void add_products(uint block, uint k, inout Sum terms[SUMS]) {
  [[unroll]] for (int e = 0; e < DEPTH; ++e) {
    Sum elements[ROWS];
    [[unroll]] for (uint i = 0; i < ROWS; ++i) { elements[i] = row_element(block, i, k, e); }
    [[unroll]] for (int j = 0; j < MATRICES * COLUMNS; ++j) {
      const Sum weight = weight_of(blocks[block][j / COLUMNS], j % COLUMNS, e);
      [[unroll]] for (uint i = 0; i < ROWS; ++i) {
        terms[j * ROWS + i] = add(mul(elements[i], weight), terms[j * ROWS + i]);
      }
    }
  }
}
#endif

void multiply_block(uint block, uint k) {
  Sum terms[SUMS];
  [[unroll]] for (uint s = 0; s < SUMS; ++s) { terms[s] = IS_QUANTIZED == 1 ? ZERO : sums[s]; }
  add_products(block, min(k, k_end - DEPTH), terms);
  [[unroll]] for (uint s = 0; s < SUMS; ++s) {
#if IS_QUANTIZED
    terms[s] = terms[s] * blocks[block][s / ROWS / COLUMNS].scales[s / ROWS % COLUMNS] + sums[s];
#endif
    sums[s] = k < k_end ? terms[s] : sums[s];
  }
}

void kernel(uint workgroup) {
  first_row = peel(workgroup, row_tiles) * ROWS;
  first_column = peel(workgroup, column_tiles) * TEAMS * COLUMNS;
  part = IS_SPLIT ? peel(workgroup, parts) : 0;
  batch = workgroup;
  uint step = part * part_depth;
  k_end = min(step + part_depth, depth);

  fetch_rows();
  fetch_step(step);
  fetch_for_stores();
  stage_rows();
  [[unroll]] for (uint s = 0; s < SUMS; ++s) { sums[s] = ZERO; }
  while (true) {
    [[unroll]] for (uint block = 0; block < BLOCKS; ++block) {
      multiply_block(block, block_start(step, block));
    }
    step += STEP;
    if (step >= k_end) break;
    fetch_step(step);
  }
  store_sums();
}
