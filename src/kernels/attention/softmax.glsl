// A running softmax is a `top` score, the `sum` of the weights of the scores less that top, and the
// `total` of the values so weighted.
#ifndef SOFTMAX_GLSL
#define SOFTMAX_GLSL
#include "kernels/attention/chunks.glsl"
#include "kernels/attention/dropout.glsl"

// The top before any score. It is finite, so that a score of -inf weighs 0 and not NaN.
const float kNoTop = uintBitsToFloat(0xff7fffffu);

// Scores are in bits, unless there is a mask. Masks often hold the least finite float, which would
// overflow.
const float kBitsPerNat = 1.4426950408889634;
const float kBitsPerScore = MASKED != 0 ? kBitsPerNat : 1.0;
const float kScorePerNat = kBitsPerNat / kBitsPerScore;

float scale = uintBitsToFloat(scale_word);

float weight(float score, float top) {
  precise float below = score - top;
  return exp2(below * kBitsPerScore);
}
#endif
