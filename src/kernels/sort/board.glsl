// A tile of items in shared memory. Each thread fills a cell of RUN neighbours.
#include "kernels/sort/keys.glsl"

const uint kTile = THREADS * RUN;

// A gap after every 128 bytes keeps the threads' cells in different banks.
const uint kItemsBetweenGaps = WORDS == 2 ? 16 : 32;
shared Item board[kTile + kTile / kItemsBetweenGaps];
#define BOARD(i) board[(i) + (i) / kItemsBetweenGaps]

Item cell[RUN];

void post_cell() {
  const uint first = gl_LocalInvocationIndex * RUN;
  [[unroll]] for (uint i = 0; i < RUN; ++i) {
    board[first + first / kItemsBetweenGaps + i] = cell[i];
  }
}

Item item_before(uint i, uint end) {
  Item item = kLast;
  if (i < end) item = BOARD(i);
  return item;
}

// Fills the cell with part of the merge of two sorted runs of the board, [start, middle) and
// [middle, end): the items that follow the first `skipped`.
void merge_into_cell(uint start, uint middle, uint end, uint skipped) {
  // Any i in the first run and j in the second that have skipped that many add up to this.
  const uint sum = start + middle + skipped;
  uint i = sum - min(end, middle + skipped);
  for (uint high = min(middle, start + skipped); i < high;) {
    const uint probe = (i + high) / 2;
    const bool is_skipped = precedes(BOARD(probe), BOARD(sum - 1 - probe));
    i = is_skipped ? probe + 1 : i;
    high = is_skipped ? high : probe;
  }
  uint j = sum - i;
  Item first = item_before(i, middle);
  Item second = item_before(j, end);
  [[unroll]] for (uint k = 0; k < RUN; ++k) {
    const bool is_second = precedes(second, first);
    cell[k] = is_second ? second : first;
    i += is_second ? 0 : 1;
    j += is_second ? 1 : 0;
    const Item next = item_before(is_second ? j : i, is_second ? end : middle);
    first = is_second ? first : next;
    second = is_second ? next : second;
  }
}
