// Stockham's FFT of as many lines as fit in shared memory. A stage joins transforms of length
// `span` into ones that are `radix` times as long. It works in place: all is read before any is
// written. A longer line waits in registers, as PARTS parts of every PARTS-th element.
#include "kernels/repeat.glsl"

const uint kLines = CAPACITY / LENGTH;
const uint kKeptOfPart = min(KEPT, LENGTH);
const uint kEach = (CAPACITY + THREADS - 1) / THREADS;

shared vec2 elements[CAPACITY];

// Spreads strides that are powers of two over the banks.
uint slot(uint i) { return i ^ ((i >> 4 ^ i >> 8) & 15); }

// e^(-2 pi i k / n), for k < n.
vec2 root(uint k, uint n) { return unit_phasor(-float(k) * (1.0 / n)); }

vec2 times_minus_i(vec2 z) { return vec2(z.y, -z.x); }

void transform2(inout vec2 a, inout vec2 b) {
  const vec2 sum = a + b;
  b = a - b;
  a = sum;
}

void transform4(inout vec2 a, inout vec2 b, inout vec2 c, inout vec2 d) {
  transform2(a, c);
  transform2(b, d);
  const vec2 odd_sum = b;
  b = c + times_minus_i(d);
  d = c - times_minus_i(d);
  c = a - odd_sum;
  a += odd_sum;
}

void transform8(inout vec2 x[8]) {
  transform4(x[0], x[2], x[4], x[6]);
  transform4(x[1], x[3], x[5], x[7]);
  const vec2 even[4] = {x[0], x[2], x[4], x[6]};
  const vec2 odd[4] = {x[1], 0.70710678 * (x[3] + times_minus_i(x[3])), times_minus_i(x[5]),
                       0.70710678 * (times_minus_i(x[7]) - x[7])};
  [[unroll]] for (uint k = 0; k < 4; ++k) {
    x[k] = even[k] + odd[k];
    x[k + 4] = even[k] - odd[k];
  }
}

// Loops run to the largest radix, and are cut down once the caller's constant is known.
void transform(uint radix, inout vec2 x[8]) {
  if (radix == 2) transform2(x[0], x[1]);
  if (radix == 4) transform4(x[0], x[1], x[2], x[3]);
  if (radix == 8) transform8(x);
  if (radix % 2 == 0) return;
  const vec2 given[8] = x;
  [[unroll]] for (uint k = 0; k < 7; ++k) {
    x[k] = given[0];
    [[unroll]] for (uint r = 1; r < 7; ++r) {
      if (r < radix) x[k] += k == 0 ? given[r] : mul(given[r], root(k * r % radix, radix));
    }
  }
}

// A thread takes whole butterflies.
void small_stage(uint radix, uint span) {
  const uint each_line = LENGTH / radix;
  const uint butterflies = kLines * each_line;
  vec2 held[kEach / 2][8];
  [[unroll]] for (uint i = 0; i < kEach / 2; ++i) {
    if (i * THREADS >= butterflies) continue;
    const uint butterfly = min(i * THREADS + gl_LocalInvocationIndex, butterflies - 1);
    const uint first = butterfly / each_line * LENGTH + butterfly % each_line;
    vec2 twiddles[8];
    twiddles[1] = root(butterfly % span, span * radix);
    [[unroll]] for (uint r = 0; r < 8; ++r) {
      held[i][r] = r < radix ? elements[slot(first + r * each_line)] : vec2(0);
      if (r > 1) twiddles[r] = mul(twiddles[r / 2], twiddles[r - r / 2]);
      if (r > 0 && span > 1) held[i][r] = mul(held[i][r], twiddles[r]);
    }
    transform(radix, held[i]);
  }
  barrier();
  [[unroll]] for (uint i = 0; i < kEach / 2; ++i) {
    if (i * THREADS >= butterflies) continue;
    const uint butterfly = i * THREADS + gl_LocalInvocationIndex;
    const uint first = butterfly / span * span * radix + butterfly % span;
    [[unroll]] for (uint r = 0; r < 8; ++r) {
      if (r < radix && butterfly < butterflies) elements[slot(first + r * span)] = held[i][r];
    }
  }
  barrier();
}

// A thread takes single results.
void large_stage(uint radix, uint span) {
  const uint joined = span * radix;
  vec2 sums[kEach];
  [[unroll]] for (uint i = 0; i < kEach; ++i)
    sums[i] = vec2(0);
  [[dont_unroll]] for (uint r = 0; r < radix; ++r) {
    [[unroll]] for (uint i = 0; i < kEach; ++i) {
      const uint at = min(i * THREADS + gl_LocalInvocationIndex, kLines * LENGTH - 1);
      const uint first = at / LENGTH * LENGTH + at % LENGTH / joined * span + at % span;
      const vec2 term = elements[slot(first + r * (LENGTH / radix))];
      sums[i] += mul(term, root(at % joined * r % joined, joined));
    }
  }
  barrier();
  [[unroll]] for (uint i = 0; i < kEach; ++i) {
    const uint at = i * THREADS + gl_LocalInvocationIndex;
    if (at < CAPACITY) elements[slot(at)] = sums[i];
  }
  barrier();
}

// The line and the element that a thread moves in its turn i, so that neighbours move neighbours.
// Turns past the end move the last element again.
uvec2 turn(uint i, uint size, bool is_across) {
  const uint at = min(i * THREADS + gl_LocalInvocationIndex, kLines * size - 1);
  return is_across ? uvec2(at % kLines, at / kLines) : uvec2(at / size, at % size);
}

// A real line's even and odd elements were transformed together, as the two parts of complex
// numbers. Its first and last frequencies are real, and come back as one.
vec2 real_frequency(uint line, uint k) {
  const vec2 own = elements[slot(line * LENGTH + k)];
  const vec2 mirror = elements[slot(line * LENGTH + (LENGTH - k) % LENGTH)] * vec2(1, -1);
  const vec2 odd = mul(times_minus_i(own - mirror), root(k, 2 * LENGTH));
  return k == 0 ? vec2(own.x + own.y, own.x - own.y) : 0.5 * (own + mirror + odd);
}

// Passes one part of each line through shared memory.
void transform_part(source_Data data[kEach], out vec2 found[kEach]) {
  [[unroll]] for (uint i = 0; i < kEach; ++i) {
    const uvec2 at = turn(i, LENGTH, READS_ACROSS != 0);
    if (i * THREADS + gl_LocalInvocationIndex < kLines * LENGTH) {
      elements[slot(at.x * LENGTH + at.y)] = source_value0(data[i], 0);
    }
  }
  barrier();

  STAGES

  [[unroll]] for (uint i = 0; i < kEach; ++i) {
    const uvec2 at = turn(i, kKeptOfPart, WRITES_ACROSS != 0);
    found[i] = REAL_PAIRS != 0 ? real_frequency(at.x, at.y) : elements[slot(at.x * LENGTH + at.y)];
  }
  if (PARTS > 1) barrier();
}

// The last stage, in which frequency k of each part gives k, k + LENGTH and so on of the line.
void join_parts(uint line, uint k, vec2 x[8]) {
  [[unroll]] for (uint part = 1; part < PARTS; ++part) {
    x[part] = mul(x[part], root(part * k, PARTS * LENGTH));
  }
  transform(PARTS, x);
  if (REAL_PAIRS != 0 && k == 0) {
    target_write(line, LENGTH, Results[1](Results(vec2(x[0].y, 0))));
    x[0].y = 0;
  }
  [[unroll]] for (uint part = 0; part < PARTS; ++part) {
    const uint frequency = k + part * LENGTH;
    if (frequency < KEPT) target_write(line, frequency, Results[1](Results(x[part])));
  }
}

void kernel(uint workgroup) {
  const uint first_line = workgroup * kLines;
  source_Data data[PARTS][kEach];
  [[unroll]] for (uint i = 0; i < kEach; ++i) {
    const uvec2 at = turn(i, LENGTH, READS_ACROSS != 0);
    const uint line = min(first_line + at.x, line_count - 1);
    REPEAT(part, PARTS, data[part][i] = source_fetch(line, at.y * PARTS + part))
  }
  vec2 found[PARTS][kEach];
  REPEAT(part, PARTS, transform_part(data[part], found[part]))

  [[unroll]] for (uint i = 0; i < kEach; ++i) {
    const uvec2 at = turn(i, kKeptOfPart, WRITES_ACROSS != 0);
    vec2 x[8];
    REPEAT(part, 8, x[part] = part < PARTS ? found[part % PARTS][i] : vec2(0))
    if (i * THREADS + gl_LocalInvocationIndex < kLines * kKeptOfPart &&
        first_line + at.x < line_count) {
      join_parts(first_line + at.x, at.y, x);
    }
  }
}
