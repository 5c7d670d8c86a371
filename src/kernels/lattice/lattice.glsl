// A workgroup walks one sequence. A path starts before state 0, and at each step stays, moves on by
// one state, or skips one.

// The totals of the last step and of this one, by turns.
shared float totals[2][ROOM];

float log_sum_exp(vec3 terms) {
  const float peak = max(terms.x, max(terms.y, terms.z));
  const vec3 parts = exp(terms - (peak == -kInfinity ? 0.0 : peak));
  return peak + math_log(parts.x + parts.y + parts.z);
}

void kernel(uint sequence) {
  for (uint state = gl_LocalInvocationIndex; state < states; state += THREADS) {
    totals[0][state] = state == 0 ? 0.0 : -kInfinity;
  }
  for (uint time = 0; time < steps; ++time) {
    barrier();
    const uint last = time % 2;
    for (uint state = gl_LocalInvocationIndex; state < states; state += THREADS) {
      const float score = score_read(sequence, time, state);
      const bool skips = skip_read(sequence, time, state);
      const vec3 terms = vec3(totals[last][state], state > 0 ? totals[last][state - 1] : -kInfinity,
                              skips && state > 1 ? totals[last][state - 2] : -kInfinity);
      Results results[1] = {Results(log_sum_exp(terms) + score)};
      totals[1 - last][state] = results[0].r0;
      target_write(sequence, time, state, results);
    }
  }
}
