// In vector.glsl, LANES neighbouring threads form a slot, each lane holding one chunk of each of
// ROWS rows. Every slot keeps running softmaxes of its own, which are combined at the end.
#include "kernels/attention/softmax.glsl"

const uint kSlots = THREADS / LANES;
const int kQuads = CHUNK / 4;

uint slot = gl_LocalInvocationIndex / LANES;
uint own_lane = gl_LocalInvocationIndex % LANES;
uint own_dim = own_lane * CHUNK;

struct Running {
  float top;
  float sum;
  vec4 total[kQuads];
};

Running no_scores() {
  Running running;
  running.top = kNoTop;
  running.sum = 0;
  EACH (i, kQuads) running.total[i] = vec4(0);
  return running;
}

void raise_top(inout Running running, float top) {
  const float shrink = weight(running.top, top);
  running.top = top;
  running.sum *= shrink;
  EACH (i, kQuads) running.total[i] *= shrink;
}

void accumulate(inout Running running, float share, uvec4 values) {
  running.sum += share;
  EACH (i, kQuads) running.total[i] += share * decode_quad(values, i);
}

void join(inout Running running, Running other) {
  raise_top(running, max(running.top, other.top));
  const float shrink = weight(other.top, running.top);
  running.sum += shrink * other.sum;
  EACH (i, kQuads) running.total[i] += shrink * other.total[i];
}

// A team's slots combine by shuffles, and the teams through shared memory.
const uint kTeamSize = HAS_SUBGROUPS != 0 ? max(SUBGROUP_SIZE, LANES) : LANES;
const uint kTeams = THREADS / kTeamSize, kTeamSlots = kTeamSize / LANES;

shared vec2 team_shares[ROWS][kTeams];
shared vec4 team_totals[ROWS][kQuads][kTeams][LANES];

#if HAS_SUBGROUPS && LANES < SUBGROUP_SIZE
void take_top(inout float top, uint bit) {
  if (1 << bit < kTeamSlots) top = max(top, subgroupShuffleXor(top, LANES << bit));
}

void add_slot(inout Running running, uint bit) {
  if (1 << bit >= kTeamSlots) return;
  running.sum += subgroupShuffleXor(running.sum, LANES << bit);
  running.total[0] += subgroupShuffleXor(running.total[0], LANES << bit);
  if (kQuads == 1) return;
  running.total[kQuads - 1] += subgroupShuffleXor(running.total[kQuads - 1], LANES << bit);
}

void combine_team(inout Running running) {
  float top = running.top;
  REPEAT(bit, 5, take_top(top, bit));
  raise_top(running, top);
  REPEAT(bit, 5, add_slot(running, bit));
}
#else
void combine_team(inout Running running) {}
#endif

// What every team left for a row. The slots of the calling team divide the work.
Running combine_teams(uint r) {
  const uint kEach = (kTeams + kTeamSlots - 1) / kTeamSlots;
  Running all = no_scores();
  EACH (i, kEach) {
    all.top = max(all.top, team_shares[r][min(i * kTeamSlots + slot % kTeamSlots, kTeams - 1)].x);
  }
  EACH (i, kEach) {
    const uint team = i * kTeamSlots + slot % kTeamSlots;
    if (kTeams % kTeamSlots != 0 && team >= kTeams) continue;
    const float shrink = weight(team_shares[r][team].x, all.top);
    all.sum += shrink * team_shares[r][team].y;
    EACH (q, kQuads) all.total[q] += shrink * team_totals[r][q][team][own_lane];
  }
  combine_team(all);
  return all;
}

// Leaves a row's softmaxes for combine_teams(), after a barrier.
void post(uint r, Running running) {
  combine_team(running);
  if (slot % kTeamSlots != 0) return;
  if (own_dim == 0) team_shares[r][slot / kTeamSlots] = vec2(running.top, running.sum);
  EACH (q, kQuads) team_totals[r][q][slot / kTeamSlots][own_lane] = running.total[q];
}
