// Runs a row program: see tiling.h for how threads share the rows, and program.h for folds.
//
// WRITE_PASSES(X) and WRITE_REPEATS(X) call X(i) for each. They stand for loops that must be
// unrolled, since NVIDIA's compiler ignores [[unroll]] around a barrier.

#include "kernels/rows/folds.glsl"

// A vector lies either across the rows or along one.
#define COLUMN_WIDTH (elements_WIDTH / rows_WIDTH)

#define EACH_LANE [[unroll]] for (int lane = 0; lane < elements_WIDTH; ++lane)
#define EACH_REPEAT [[unroll]] for (int repeat = 0; repeat < REPEATS; ++repeat)
#define EACH_STEP [[unroll]] for (int step = 0; step < STEPS; ++step)

// A thread's share of one round.
struct Round {
  uint column;      // of its first step
  uint steps;       // how many lie inside the row
  int whole_steps;  // a constant: how many are known to, and so need no test
};

uint part;
uint member;         // the thread's place in its team
uint row[REPEATS];   // which may be past the last
uint head[REPEATS];  // the columns before a row's first vector
elements_Data data[REPEATS][STEPS];
Results kept[REPEATS][STEPS][elements_WIDTH];
Results results[REPEATS][rows_WIDTH];

uint loaded_row(int repeat) { return min(row[repeat], row_count - rows_WIDTH); }

#include "kernels/rows/edges.glsl"

uint step_columns() { return uint(COLUMN_WIDTH) << team_bits; }

Round round_from(uint column, int whole_steps) {
  const uint vectors = (column_count - column) / COLUMN_WIDTH;
  const uint steps = (vectors + (1u << team_bits) - 1 - member) >> team_bits;
  return Round(column + member * COLUMN_WIDTH, steps, whole_steps);
}

bool is_inside(Round share, int step) { return step < share.whole_steps || step < share.steps; }

// Loads past an edge repeat the last vector, since a branch would make each wait for the one
// before.
void fetch(Round share) {
  EACH_STEP {
    uint column = share.column + step * step_columns();
    if (step >= share.whole_steps) column = min(column, column_count - COLUMN_WIDTH);
    EACH_REPEAT data[repeat][step] = elements_fetch(loaded_row(repeat), head[repeat] + column);
  }
}

Results known(int repeat, int step, int lane) {
  return known(results[repeat][lane % rows_WIDTH], kept[repeat][step][lane]);
}

void fold_vector(int pass, int repeat, int step, bool counts, inout Partials p) {
  const elements_Data d = data[repeat][step];
  EACH_LANE {
    const Results r = known(repeat, step, lane);
    Terms t;
#define TERM(k, in_pass, dtype, kind, initial, value, tag) \
  if (pass == in_pass) TERM_OF(elements, k, dtype, value, tag)
    EACH_FOLD(TERM)
    fold_terms(pass, t, counts, lane % rows_WIDTH, p, kept[repeat][step][lane]);
  }
}

Partials[REPEATS] fold_round(int pass, Round share) {
  Partials p[REPEATS];
  EACH_REPEAT p[repeat] = empty_partials();
  EACH_STEP EACH_REPEAT fold_vector(pass, repeat, step, is_inside(share, step), p[repeat]);
  return p;
}

Partials[REPEATS] fetch_and_fold(int pass, Round share) {
  fetch(share);
  return fold_round(pass, share);
}

// The parts of a row take its rounds in turn.
#define EACH_ROUND                                                         \
  for (uint column = part * STEPS * step_columns(); column < column_count; \
       column += parts * STEPS * step_columns())

// Each round is folded apart before it joins the total, which keeps long sums accurate.
Partials[REPEATS] fold_rounds(int pass) {
  if (SAMPLES != 0 && pass == 0) {
    return fetch_and_fold(pass, round_from(part * STEPS * step_columns(), 0));
  }
  Partials total[REPEATS];
  EACH_REPEAT total[repeat] = empty_partials();
  EACH_ROUND {
    Partials p[REPEATS];
    if (column + STEPS * step_columns() <= column_count) {
      p = fetch_and_fold(pass, round_from(column, STEPS));
    } else {
      p = fetch_and_fold(pass, round_from(column, 0));
    }
    EACH_REPEAT join(pass, total[repeat], p[repeat]);
  }
  return total;
}

void finish_pass(int pass, Partials p[REPEATS]) {
  EACH_REPEAT fold_edges(pass, repeat, p[repeat]);
#define FINISH_REPEAT(repeat) finish(pass, p[repeat], results[repeat]);
  WRITE_REPEATS(FINISH_REPEAT)
}

#if STORES_ELEMENTS
void store_vector(Round share, int repeat, int step) {
  Results r[elements_WIDTH];
  EACH_LANE r[lane] = known(repeat, step, lane);
  const uint column = head[repeat] + share.column + step * step_columns();
  elements_store(row[repeat], column, data[repeat][step], r);
}

// The later steps lie inside the first one's branch, so they reuse what it works out for the row.
void store(Round share) {
  EACH_REPEAT {
    if (row[repeat] < row_count && is_inside(share, 0)) {
      EACH_STEP {
        if (step == 0 || is_inside(share, step)) store_vector(share, repeat, step);
      }
    }
  }
}
#endif

void kernel(uint workgroup) {
  const uint thread = gl_LocalInvocationIndex;
  part = workgroup;
  const uint tile = peel(part, tiles);
  const uint team = (thread >> team_bits & -spacing) | (thread & (spacing - 1));
  member = thread >> findLSB(spacing) & ((1u << team_bits) - 1);
  EACH_REPEAT {
    row[repeat] = ((tile * REPEATS + repeat) * (THREADS >> team_bits) + team) * rows_WIDTH;
    fetch_edges(repeat);
  }

#if HELD
  const Round share = round_from(0, WHOLE_STEPS);
  fetch(share);
#define RUN_PASS(pass) finish_pass(pass, fold_round(pass, share));
#else
#define RUN_PASS(pass) finish_pass(pass, fold_rounds(pass));
#endif
  WRITE_PASSES(RUN_PASS)

#if STORES_ROWS
  EACH_REPEAT {
    if (member == 0 && row[repeat] < row_count) rows_write(row[repeat], part, results[repeat]);
  }
#endif
#if STORES_ELEMENTS
#if HELD
  store(share);
#else
  EACH_ROUND {
    fetch(round_from(column, 0));
    store(round_from(column, 0));
  }
#endif
  EACH_REPEAT store_edges(repeat);
#endif
}
