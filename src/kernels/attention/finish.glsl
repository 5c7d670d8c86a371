// Writes the results of a forward kernel. Where workgroups split a row's keys, each leaves its
// running softmax in `partials`, and they are merged in the order of the splits.
#include "kernels/attention/softmax.glsl"

#ifdef result_WIDTH
QUAD_WRITER(write_result, result, value_size)
#endif

// What turns totals into the result. As in PyTorch, a row with every key masked is zero.
float normalizer(float sum) { return sum == 0 ? 0.0 : gain / sum; }

void write_quad(uint batch, uint row, uint dim, vec4 quad) {
#ifdef result_WIDTH
  write_result(batch, row, dim, quad);
#endif
}

void write_logsumexp(uint batch, uint row, float top, float sum) {
#ifdef logsumexp_WIDTH
  Results results[1];
  results[0].r0 = sum == 0 ? 0.0 : fma(top, 1 / kScorePerNat, math_log(sum));
  logsumexp_write(batch, row, results);
#endif
}

// Four elements of a row of the result.
void finish(uint batch, uint row, uint dim, vec4 total, float top, float sum) {
  write_quad(batch, row, dim, total * normalizer(sum));
  if (dim == 0) write_logsumexp(batch, row, top, sum);
}

#if SPLIT
// Coherent, since the launch that writes them may also merge them.
layout(buffer_reference, std430, buffer_reference_align = 16) coherent buffer Partial {
  vec4 quad;
};

// A row's top and sum come first, and then its totals.
Partial partial(uint batch, uint split, uint row, uint quad) {
  const uint line = (batch * rows + row) * splits.x + split;
  return Partial(element(partials, line * (VALUE / 4 + 1) + quad, 16));
}

void leave_partial(uint batch, uint split, uint row, uint dim, vec4 total, float top, float sum) {
  partial(batch, split, row, 1 + dim / 4).quad = total;
  if (dim == 0) partial(batch, split, row, 0).quad = vec4(top, sum, 0, 0);
}

// Finishes four elements of a row from its first `count` splits.
void merge_splits(uint batch, uint count, uint row, uint dim) {
  const uint kAtOnce = 8;
  float top = kNoTop, sum = 0;
  vec4 total = vec4(0);
  for (uint first = 0; first < count; first += kAtOnce) {
    vec4 shares[kAtOnce], totals[kAtOnce];
    EACH (i, kAtOnce) {
      shares[i] = partial(batch, min(first + i, count - 1), row, 0).quad;
      totals[i] = partial(batch, min(first + i, count - 1), row, 1 + dim / 4).quad;
    }
    const float old_top = top;
    EACH (i, kAtOnce) top = max(top, shares[i].x);
    sum *= weight(old_top, top);
    total *= weight(old_top, top);
    EACH (i, kAtOnce) {
      const float shrink = weight(shares[i].x, top);
      sum = first + i < count ? sum + shrink * shares[i].y : sum;
      total = mix(total, total + shrink * totals[i], bvec4(first + i < count));
    }
  }
  finish(batch, row, dim, total, top, sum);
}
#endif
