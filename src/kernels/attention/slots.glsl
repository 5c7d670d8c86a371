// For kernels in which LANES neighbouring threads form a slot, each lane holding one chunk of a
// row, and every slot keeps a running softmax of its own.

const uint kSlots = THREADS / LANES;
const int kQuads = CHUNK / 4;

struct Running {
  float top;
  float sum;
  vec4 total[kQuads];
};

Running no_scores() {
  Running running;
  running.top = kNoTop;
  running.sum = 0;
  [[unroll]] for (int i = 0; i < kQuads; ++i)
    running.total[i] = vec4(0);
  return running;
}

void raise_top(inout Running running, float top) {
  const float shrink = weight(running.top, top);
  running.top = top;
  running.sum *= shrink;
  [[unroll]] for (int i = 0; i < kQuads; ++i)
    running.total[i] *= shrink;
}

void accumulate(inout Running running, float share, uvec4 values) {
  running.sum += share;
  [[unroll]] for (int i = 0; i < kQuads; ++i)
    running.total[i] += share * decode_quad(values, i);
}

// A team's slots combine by shuffles, and the teams through shared memory.
const uint kTeamSize = HAS_SUBGROUPS != 0 ? max(SUBGROUP_SIZE, LANES) : LANES;
const uint kTeams = THREADS / kTeamSize;

shared vec2 team_shares[kTeams];
shared vec4 team_totals[kTeams][LANES * kQuads];

void combine_team(inout Running running) {
#if HAS_SUBGROUPS && LANES < SUBGROUP_SIZE
  raise_top(running, subgroupMax(running.top));
  [[unroll]] for (uint step = LANES; step < SUBGROUP_SIZE; step *= 2) {
    running.sum += subgroupShuffleXor(running.sum, step);
    [[unroll]] for (int i = 0; i < kQuads; ++i) {
      running.total[i] += subgroupShuffleXor(running.total[i], step);
    }
  }
#endif
}

// Combines every slot's softmax, and writes the row. Two calls need a barrier between them.
void finish_slots(uint slab, uint row, Running running) {
  const uint thread = gl_LocalInvocationIndex;
  const uint team = thread / kTeamSize, lane = thread % kTeamSize;
  combine_team(running);
  if (lane == 0) team_shares[team] = vec2(running.top, running.sum);
  if (lane < LANES) {
    [[unroll]] for (int i = 0; i < kQuads; ++i) {
      team_totals[team][lane * kQuads + i] = running.total[i];
    }
  }
  barrier();
  if (thread >= LANES * kQuads) return;

  float top = kNoTop, sum = 0;
  vec4 total = vec4(0);
  [[unroll]] for (uint i = 0; i < kTeams; ++i)
    top = max(top, team_shares[i].x);
  [[unroll]] for (uint i = 0; i < kTeams; ++i) {
    const float shrink = weight(team_shares[i].x, top);
    sum += shrink * team_shares[i].y;
    total += shrink * team_totals[i][thread];
  }
  finish(slab, row, 4 * thread, total, top, sum);
}
