// Scans single columns, which lie end to end, in registers. Each subgroup takes one span of a tile,
// a vector for each thread at a time, and passes totals along with shuffles.
#include "kernels/scan/carry.glsl"
#include "kernels/scan/starts.glsl"
#include "kernels/scan/stretch.glsl"

const uint kVectors = RUN / kWidth;  // for each thread
const uint kSubgroups = THREADS / SUBGROUP_SIZE;
const uint kSpan = SUBGROUP_SIZE * RUN;

uint subgroup = gl_LocalInvocationIndex / SUBGROUP_SIZE;
uint member = gl_LocalInvocationIndex % SUBGROUP_SIZE;

// Two sides, so that one barrier a tile is enough.
shared Partial span_totals[2][kSubgroups];
uint side = 0;
// How many chunks' totals the workgroup has gathered, and not yet carried.
uint chunks_pending;
// The array's last elements, if they do not fill a vector.
shared Partial tail[kWidth];
// The results in the two vectors that a tile's ends cut.
shared Results edges[2 * kWidth];

// Where the thread's vector i lies in its subgroup's span, and in the array.
uint offset_of(uint i) { return (i * SUBGROUP_SIZE + member) * kWidth; }
uint place_of(Tile tile, uint i) { return tile.base + subgroup * kSpan + offset_of(i); }

T shuffle(T x, uint from) {
  const uvec2 bits = TO_BITS(x);
  return FROM_BITS(
      uvec2(subgroupShuffle(bits.x, from), T_BYTES == 8 ? subgroupShuffle(bits.y, from) : 0));
}

#if SCALED
Partial shuffle(Partial p, uint from) {
  return Partial(shuffle(p.fraction, from), subgroupShuffle(p.exponent, from));
}
#endif

Partial from_earlier(Partial p, uint distance) {
  return shuffle(p, (member - distance) % SUBGROUP_SIZE);
}

// Combines the values of this thread and of up to `reach` before it.
Partial scan_subgroup(Partial value, uint reach) {
  reach = min(reach, member);
  [[unroll]] for (uint distance = 1; distance < SUBGROUP_SIZE; distance *= 2) {
    const Partial earlier = from_earlier(value, distance);
    if (distance <= reach) value = combine(earlier, value);
  }
  return value;
}

// Vectors past the tile's end load its last one again, so that no branch comes between the loads.
void load_tile(Tile tile, out Partial values[kVectors][kWidth]) {
  const uint whole = count / kWidth * kWidth;
  const uint last = (min(tile.end, whole) - 1) / kWidth * kWidth;
  source_Data data[kVectors];
  [[unroll]] for (uint i = 0; i < kVectors; ++i)
    data[i] = source_fetch(min(place_of(tile, i), last));
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane)
      values[i][lane] = READ(source, data[i], lane);
  }
  if (STORES_TOTALS != 0 || tile.end <= whole) return;

  const uint thread = gl_LocalInvocationIndex;
  if (whole + thread < count) {
    const source_edge_Data element = source_edge_fetch(whole + thread);
    tail[thread] = READ(source_edge, element, 0);
  }
  barrier();
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    if (place_of(tile, i) == whole) values[i] = tail;
  }
}

// Takes each span's total from its last thread, and gives the total of the `reach` elements before
// this span, as far as they are in the tile.
Partial exchange_spans(Partial total, uint reach, out Partial tile_total) {
  side ^= 1;
  if (member == SUBGROUP_SIZE - 1) span_totals[side][subgroup] = total;
  barrier();
  Partial before = nothing();
  tile_total = nothing();
  [[unroll]] for (uint i = 0; i < kSubgroups; ++i) {
    tile_total = combine(tile_total, span_totals[side][i]);
    if (i < subgroup && (subgroup - 1 - i) * kSpan < reach)
      before = combine(before, span_totals[side][i]);
  }
  return before;
}

#if STORES_TOTALS
// A total needs no order, and the only start that it meets is in the first vectors.
void visit_tile(Tile tile) {
  Partial values[kVectors][kWidth];
  load_tile(tile, values);
  [[unroll]] for (int lane = 0; lane < kWidth; ++lane) {
    if (place_of(tile, 0) + lane < tile.begin) values[0][lane] = nothing();
  }
  Partial total;
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    Partial vector = values[i][0];
    [[unroll]] for (int lane = 1; lane < kWidth; ++lane)
      vector = combine(vector, values[i][lane]);
    total = i == 0 ? vector : combine(total, vector);
  }
  exchange_spans(scan_subgroup(total, SUBGROUP_SIZE), 0, total);
  extend_carry(0, total);
}
#else
void store_tile(Tile tile, Partial values[kVectors][kWidth]) {
  const bool is_cut = (tile.begin | tile.end) % kWidth != 0;
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    Results results[kWidth];
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane)
      results[lane] = to_results(values[i][lane]);
    const uint at = place_of(tile, i);
    if (holds_vector(tile, at)) {
      target_write(at, results);
    } else if (at + kWidth > tile.begin && at < tile.end) {
      const uint first = at > tile.begin ? kWidth : 0;
      [[unroll]] for (int lane = 0; lane < kWidth; ++lane)
        edges[first + lane] = results[lane];
    }
  }
  if (!is_cut) return;
  barrier();
  uint edge;
  if (find_edge(tile, gl_LocalInvocationIndex, edge))
    target_edge_write(edge, Results[1](edges[gl_LocalInvocationIndex]));
}

// Adds the gathered totals to the carry. They wait until a tile's loads are under way too.
void take_pending() {
#if GATHERED > 0
  if (chunks_pending == 0) return;
  Partial above = gathered_total(chunks_pending, gl_LocalInvocationIndex)[0];
  exchange_spans(scan_subgroup(above, SUBGROUP_SIZE), 0, above);
  extend_carry(0, above);
  chunks_pending = 0;
#endif
}

void visit_tile(Tile tile) {
  Partial values[kVectors][kWidth];
  load_tile(tile, values);
  take_pending();

  // Each vector is scanned by itself, so that a large carry does not round its terms away.
  Starts starts[kVectors];
  Partial before[kVectors];  // the total of a vector's column before it, within the span
  Partial span_total = nothing();
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    starts[i] = find_starts(place_of(tile, i), kWidth);
    [[unroll]] for (int lane = 1; lane < kWidth; ++lane) {
      if (!starts_at(starts[i], lane))
        values[i][lane] = combine(values[i][lane - 1], values[i][lane]);
    }
    // How many earlier vectors have elements of this one's last column.
    const uint reach =
        starts[i].continued < kWidth ? 0 : (starts[i].rows_above + kWidth - 1) / kWidth;
    Partial total = scan_subgroup(values[i][kWidth - 1], reach);
    if (i > 0 && reach > member) total = combine(span_total, total);
    before[i] = from_earlier(total, 1);
    if (member == 0) before[i] = span_total;
    span_total = shuffle(total, SUBGROUP_SIZE - 1);
  }

  Partial tile_total;
  const uint reach = subgroupShuffle(starts[0].rows_above, 0);
  const Partial before_span = exchange_spans(span_total, reach, tile_total);
  [[unroll]] for (uint i = 0; i < kVectors; ++i) {
    if (starts[i].rows_above > offset_of(i)) before[i] = combine(before_span, before[i]);
    const Partial above = after_carry(0, before[i]);
    [[unroll]] for (int lane = 0; lane < kWidth; ++lane) {
      if (lane < starts[i].continued) values[i][lane] = combine(above, values[i][lane]);
    }
  }
  extend_carry(0, tile_total);
  store_tile(tile, values);
}
#endif

void kernel(uint workgroup) {
  const uint chunk = take_chunk(workgroup);
  const uint begin = workgroup * group_rows;
  const uint first = begin / ALIGNMENT * ALIGNMENT + chunk * chunk_rows;
  const uint end = min(min(begin + group_rows, first + chunk_rows), count);

  start_chunk(chunk, workgroup);
#if GATHERED > 0
  gather(chunk, workgroup, gl_LocalInvocationIndex);
  chunks_pending = chunk;
#endif
  for (uint base = first; base < end; base += THREADS * RUN) {
    visit_tile(Tile(base, max(base, begin), min(base + THREADS * RUN, end)));
    if (ONE_TILE != 0) break;
  }
  finish_chunk(chunk, workgroup, gl_LocalInvocationIndex == 0);
}
