// Sorts one piece of a row, or several short rows, and gives the first `kept` items of each.
#include "kernels/sort/board.glsl"

// A thread may take any items of its piece, so it takes those that make loads coalesced.
void fill_cell(uint row, uint first, uint end) {
#if FROM_ITEMS
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    cell[i] = load_item(items_in, row * from_length + min(first + i * piece_cells.x, end - 1));
  }
#else
  source_Data data[RUN];
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    data[i] = source_fetch(row, min(first + i * piece_cells.x, end - 1));
  }
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    cell[i] = to_item(source_pack0(data[i])[0].xy, first + i * piece_cells.x);
  }
#endif
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    if (first + i * piece_cells.x >= end) cell[i] = kLast;
  }
}

// A bitonic network.
void sort_cell() {
  [[unroll]] for (int level = 0; level < RUN_BITS; ++level) {
    [[unroll]] for (int step = 0; step < RUN_BITS; ++step) {
      [[unroll]] for (int i = 0; i < RUN; ++i) {
        const int j = i ^ (step == 0 ? (2 << level) - 1 : (1 << level) >> step);
        if (i >= j) continue;
        const Item a = cell[i];
        const Item b = cell[j];
        const bool swaps = precedes(b, a);
        cell[i] = swaps ? b : a;
        cell[j] = swaps ? a : b;
      }
    }
  }
}

// Merges each row's cells, in runs that double until they hold all that is kept. From then on each
// round halves the row, and fewer threads work. Gives the cells that a row ends with.
uint merge_cells(uint row_count) {
  uint cells = piece_cells.x;
  for (uint run = 1; run < cells;) {
    const uint merged = min(2 * run, kept_cells);
    const uint whole_pairs = (cells - 1) >> findMSB(2 * run);
    const uint next_cells = whole_pairs * merged + min(merged, cells - whole_pairs * 2 * run);
    const uint row = gl_LocalInvocationIndex / next_cells;
    if (row < row_count) {
      const uint own = gl_LocalInvocationIndex - row * next_cells;
      const uint start = (own >> findMSB(merged)) * 2 * run;
      const uvec3 bounds = (row * cells + min(start + uvec3(0, run, 2 * run), cells)) * RUN;
      merge_into_cell(bounds.x, bounds.y, bounds.z, (own & (merged - 1)) * RUN);
    }
    barrier();
    if (row < row_count) post_cell();
    barrier();
    cells = next_cells;
    run = merged;
  }
  return cells;
}

void kernel(uint workgroup) {
  const uint piece = peel(workgroup, pieces);
  const uint first_row = workgroup * group_rows;
  const uint row_count = min(group_rows, rows - first_row);
  const uint start = piece * piece_length;
  const uint end = min(start + piece_length, from_length);

  uint own_row = gl_LocalInvocationIndex;
  const uint own = peel(own_row, piece_cells);
  if (own_row < row_count) {
    fill_cell(first_row + own_row, start + own, end);
    sort_cell();
    post_cell();
  }
  barrier();
  const uint cells = merge_cells(row_count);

  for (uint i = gl_LocalInvocationIndex; i < row_count * kept.x; i += THREADS) {
    uint row = i;
    const uint column = peel(row, kept);
    if (start + column >= end) break;
    emit(first_row + row, piece * piece_pitch + column, BOARD(row * cells * RUN + column));
  }
}
