// The partial results of all of a program's folds, and how a team combines them.
//
// EACH_FOLD(X) calls X(result, pass, dtype, kind, initial value, value, tag) for each fold, and
// EACH_KEPT(X) calls X(result, pass, fold) for each fold's value that later passes read again.
#include "kernels/rows/partials.glsl"

// What one element gives each fold.
#define DECLARE_TERM(k, in_pass, dtype, kind, initial, value, tag) Partial_##dtype p##k;
struct Terms {
  bool none;
  EACH_FOLD(DECLARE_TERM)
};

#define DECLARE(k, in_pass, dtype, kind, initial, value, tag) Partial_##dtype p##k[rows_WIDTH];
struct Partials {
  bool none;
  EACH_FOLD(DECLARE)
};

// Sets a member of Terms t from lane `lane` of an accessor's data d, given Results r.
#define TERM_OF(accessor, k, dtype, value, tag) \
  t.p##k = Partial_##dtype(accessor##_##value(d, lane, r), tag_bits(accessor##_##tag(d, lane, r)));

Partials empty_partials() {
  Partials p;
#define CLEAR(k, in_pass, dtype, kind, initial, value, tag) \
  p.p##k[lane] = Partial_##dtype(initial, empty_tag(kind_##kind));
  EACH_ROW_LANE { EACH_FOLD(CLEAR) }
  return p;
}

// What is known of an element: its row's results, and its own kept values.
Results known(Results row, Results kept) {
#define RECALL(k, in_pass, fold) row.r##k = kept.r##k;
  EACH_KEPT(RECALL)
  return row;
}

// An element that does not count repeats one of the row's that does.
void fold_terms(int pass, Terms t, bool counts, int lane, inout Partials p, inout Results kept) {
#define KEEP(k, in_pass, fold) \
  if (pass == in_pass) kept.r##k = t.p##fold.value;
  EACH_KEPT(KEEP)
#define FOLD(k, in_pass, dtype, kind, initial, value, tag)                             \
  if (pass == in_pass) {                                                               \
    const Partial_##dtype merged = merge_##kind(p.p##k[lane], t.p##k);                 \
    p.p##k[lane] = choose(counts || is_idempotent(kind_##kind), merged, p.p##k[lane]); \
  }
  EACH_FOLD(FOLD)
}

void join(int pass, inout Partials total, Partials p) {
#define JOIN(k, in_pass, dtype, kind, initial, value, tag) \
  if (pass == in_pass) total.p##k[lane] = merge_##kind(total.p##k[lane], p.p##k[lane]);
  EACH_ROW_LANE { EACH_FOLD(JOIN) }
}

// Leaves every thread of a team with the team's results, merged in an order fixed by the tiling.
void finish(int pass, Partials p, inout Results results[rows_WIDTH]) {
  const uint span = spacing << team_bits;
  const uint lanes = HAS_SUBGROUPS != 0 ? SUBGROUP_SIZE : 1;
#define SHUFFLE(k, in_pass, dtype, kind, initial, value, tag) \
  if (pass == in_pass) merge_neighbours(kind_##kind, p.p##k, distance);
  for (uint distance = spacing; distance < min(span, lanes); distance *= 2) {
    EACH_FOLD(SHUFFLE)
  }

#define POST(k, in_pass, dtype, kind, initial, value, tag) \
  if (pass == in_pass) merge_on_board(kind_##kind, p.p##k, distance);
  uint distance = max(spacing, lanes);
#if HAS_SUBGROUPS && THREADS <= 8 * SUBGROUP_SIZE
  // One stage is enough, and outside a loop a baked distance is a constant.
  if (distance < span) {
    EACH_FOLD(POST)
  }
#else
  for (; distance < span; distance *= kBoardRadix) {
    EACH_FOLD(POST)
  }
#endif

#define RESULT(k, in_pass, dtype, kind, initial, value, tag) \
  if (pass == in_pass) results[lane].r##k = result_##kind(p.p##k[lane]);
  EACH_ROW_LANE { EACH_FOLD(RESULT) }
}
