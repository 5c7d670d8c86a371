// The edges of peeled rows: the elements before and after the aligned vectors. A row's first part
// holds them through all passes.

#if EDGE_STEPS > 0
#define EACH_EDGE [[unroll]] for (int step = 0; step < EDGE_STEPS; ++step)

edge_Data edge_data[REPEATS][EDGE_STEPS];
Results edge_kept[REPEATS][EDGE_STEPS];

uint edge_index(int step) { return member + (uint(step) << team_bits); }
bool has_edge(int step) { return edge_index(step) < edge_count; }

uint edge_column(int repeat, int step) {
  const uint index = min(edge_index(step), edge_count - 1);
  return index < head[repeat] ? index : index + column_count;
}

void fetch_edges(int repeat) {
  head[repeat] = elements_head(loaded_row(repeat), 0);
  EACH_EDGE edge_data[repeat][step] = edge_fetch(loaded_row(repeat), edge_column(repeat, step));
}

void fold_edges(int pass, int repeat, inout Partials p) {
  if (part != 0) return;
  const int lane = 0;
  EACH_EDGE {
    const edge_Data d = edge_data[repeat][step];
    const Results r = known(results[repeat][0], edge_kept[repeat][step]);
    Terms t;
#define EDGE_TERM(k, in_pass, dtype, kind, initial, value, tag) \
  if (pass == in_pass) TERM_OF(edge, k, dtype, value, tag)
    EACH_FOLD(EDGE_TERM)
    fold_terms(pass, t, has_edge(step), lane, p, edge_kept[repeat][step]);
  }
}

#if STORES_ELEMENTS
void store_edges(int repeat) {
  if (part != 0) return;
  EACH_EDGE {
    const Results r[1] = {known(results[repeat][0], edge_kept[repeat][step])};
    if (row[repeat] < row_count && has_edge(step)) {
      edge_store(row[repeat], edge_column(repeat, step), edge_data[repeat][step], r);
    }
  }
}
#endif

#else
void fetch_edges(int repeat) { head[repeat] = 0; }
void fold_edges(int pass, int repeat, Partials p) {}
void store_edges(int repeat) {}
#endif
