#include <algorithm>
#include <cmath>
#include <numbers>

#include "checks.h"

namespace pumice::cli {
namespace {

using enum DType;
using runtime::Ref;

// Whether the plan may pack the second operand and read it as an image.
enum class Operand : bool { Input, Weight };

// Rows of `a` times rows of `b`, which have `depth` elements.
Numbers products(const Numbers& a, const Numbers& b, Index depth) {
  const Index n = std::ssize(b) / depth;
  return tabulate(std::ssize(a) / depth * n, [&](Index i) {
    return sum_of(depth, [&](Index k) { return a[i / n * depth + k] * b[i % n * depth + k]; });
  });
}

Numbers transposed(const Numbers& x, Index columns) {
  const Index rows = std::ssize(x) / columns;
  return tabulate(std::ssize(x), [&](Index i) { return x[i % rows * columns + i / rows]; });
}

void linear(Trial& t, DType dtype, Index m, Index n, Index k, Operand operand) {
  const Array x = t.reals(dtype, {m, k});
  const Array weight = t.reals(dtype, {n, k});
  const Array bias = t.reals(dtype, {n});
  if (operand == Operand::Weight) t.make_weight(weight);
  const Numbers sums = products(x.values, weight.values, k);
  t.expect(t.call("linear", {x, weight, bias}),
           tabulate(m * n, [&](Index i) { return sums[i] + bias[i % n]; }));
}

void quantized_linear(Trial& t, int bits, Index m) {
  constexpr Index kN = 40;
  constexpr Index kK = 256;
  constexpr Index kGroup = 32;
  const Array x = t.reals(Float16, {m, kK});
  const Array codes =
      bits == 8 ? t.integers(Int8, {kN, kK}, -127, 127) : t.integers(UInt8, {kN, kK / 2}, 0, 255);
  // Powers of two keep each weight exact in float16.
  const Array scales =
      t.input(Float16, {kN, kK / kGroup},
              tabulate(kN * kK / kGroup, [](Index i) { return 0x1p-8 * (1 << i % 3); }));
  const Numbers weight = tabulate(kN * kK, [&](Index i) {
    if (bits == 8) return codes[i] * scales[i / kGroup];
    return ((static_cast<int>(codes[i / 2]) >> (i % 2 * 4) & 15) - 8) * scales[i / kGroup];
  });
  t.expect(t.call("pumice::quantized_linear", {x, codes, scales, {}}),
           products(x.values, weight, kK));
}

constexpr Index kSide = 13;

// The element under a tap of a square window, which is centred on a pixel of some plane.
double under_tap(const Array& x, Index plane, Index pixel, Index taps, Index tap, double padding) {
  const Index row = pixel / kSide + tap / taps - taps / 2;
  const Index column = pixel % kSide + tap % taps - taps / 2;
  const bool is_inside = std::min(row, column) >= 0 && std::max(row, column) < kSide;
  return is_inside ? x[(plane * kSide + row) * kSide + column] : padding;
}

void convolution(Trial& t, DType dtype, Index groups, Operand operand) {
  constexpr Index kChannels = 24;
  const Index group = kChannels / groups;
  const Array x = t.reals(dtype, {1, kChannels, kSide, kSide});
  const Array weight = t.reals(dtype, {kChannels, group, 3, 3});
  if (operand == Operand::Weight) t.make_weight(weight);
  const Ref result = t.call("conv2d", {x, weight, {}, {1, 1}, {1, 1}, {1, 1}, groups});
  t.expect(result, tabulate(x.count(), [&](Index i) {
             const Index channel = i / (kSide * kSide);
             return sum_of(9 * group, [&](Index k) {
               const Index plane = channel / group * group + k / 9;
               return weight[channel * 9 * group + k] *
                      under_tap(x, plane, i % (kSide * kSide), 3, k % 9, 0);
             });
           }));
}

void max_pool(Trial& t, Index taps) {
  const Array x = t.reals(Float32, {1, 3, kSide, kSide});
  const Ref result = t.call("max_pool2d", {x, {taps, taps}, {1, 1}, {taps / 2, taps / 2}});
  t.expect(result, tabulate(x.count(), [&](Index i) {
             return std::ranges::max(tabulate(taps * taps, [&](Index tap) {
               return under_tap(x, i / (kSide * kSide), i % (kSide * kSide), taps, tap, -kInfinity);
             }));
           }));
}

// One head, and its softmax of scores.
struct Attention {
  static constexpr Index kHead = 16;
  static constexpr Index kKeys = 75;

  Attention(Trial& t, DType dtype, Index rows)
      : query(t.reals(dtype, {1, 1, rows, kHead})),
        key(t.reals(dtype, {1, 1, kKeys, kHead})),
        value(t.reals(dtype, {1, 1, kKeys, kHead})) {
    const Numbers scores = products(query.values, key.values, kHead);
    const auto raised = [&](Index i) { return std::exp(scores[i] * scale); };
    totals = tabulate(rows, [&](Index row) {
      return sum_of(kKeys, [&](Index k) { return raised(row * kKeys + k); });
    });
    weights = tabulate(rows * kKeys, [&](Index i) { return raised(i) / totals[i / kKeys]; });
    result = products(weights, transposed(value.values, kHead), kKeys);
  }

  double scale = 1 / std::sqrt(kHead);
  Array query, key, value;
  Numbers totals, weights, result;
};

void attention(Trial& t, DType dtype, Index rows, Operand operand) {
  const Attention a(t, dtype, rows);
  if (operand == Operand::Weight) t.make_weight(a.key);
  t.expect(t.call("scaled_dot_product_attention", {a.query, a.key, a.value}), a.result);
}

void attention_gradients(Trial& t) {
  constexpr Index kRows = 37;
  constexpr Index kHead = Attention::kHead;
  constexpr Index kKeys = Attention::kKeys;
  const Attention a(t, Float16, kRows);
  const Array gradient = t.reals(Float16, a.query.sizes);
  const std::string op = "_scaled_dot_product_fused_attention_overrideable";
  const std::vector<Ref> forward = t.call(op, {a.query, a.key, a.value}, 9);
  const std::vector<Ref> gradients = t.call(op + "_backward",
                                            {gradient,
                                             a.query,
                                             a.key,
                                             a.value,
                                             {},
                                             {1, 1, 1, 0},
                                             forward[0],
                                             forward[1],
                                             {},
                                             {},
                                             0,
                                             0,
                                             0.0,
                                             false,
                                             {},
                                             {}},
                                            4);

  const Numbers of_weights = products(gradient.values, a.value.values, kHead);
  const Numbers of_scores = tabulate(kRows * kKeys, [&](Index i) {
    const Index first = i / kKeys * kHead;
    const double mean =
        sum_of(kHead, [&](Index k) { return gradient[first + k] * a.result[first + k]; });
    return a.weights[i] * (of_weights[i] - mean) * a.scale;
  });
  t.expect(gradients[0], products(of_scores, transposed(a.key.values, kHead), kKeys));
  t.expect(gradients[1],
           products(transposed(of_scores, kKeys), transposed(a.query.values, kHead), kRows));
  t.expect(gradients[2],
           products(transposed(a.weights, kKeys), transposed(gradient.values, kHead), kRows));
}

void fft(Trial& t) {
  constexpr Index kLength = 360;
  const Array x = t.reals(Float32, {kLength});
  const Ref spectrum = t.call("_fft_r2c", {x, {0}, 0, true});
  t.expect(spectrum, tabulate(kLength + 2, [&](Index i) {
             return sum_of(kLength, [&](Index k) {
               const Index steps = i / 2 * k;
               const double angle = -2 * std::numbers::pi * static_cast<double>(steps) / kLength;
               return x[k] * (i % 2 == 0 ? std::cos(angle) : std::sin(angle));
             });
           }));
}

// At each step a path stays, moves on by one state, or skips one where it may.
void ctc_paths(Trial& t) {
  constexpr Index kSteps = 20;
  constexpr Index kStates = 11;
  const Array scores = t.reals(Float32, {1, kSteps, kStates});
  const Array skips = t.integers(Bool, {1, 1, kStates}, 0, 1);
  Numbers totals(kSteps * kStates);
  for (Index i = 0; i < std::ssize(totals); ++i) {
    const Index state = i % kStates;
    const Index sources = std::min(state + 1, skips[state] != 0 ? 3 : Index{2});
    totals[i] = scores[i] + std::log(sum_of(sources, [&](Index back) {
                  if (i < kStates) return back == state ? 1.0 : 0.0;
                  return std::exp(totals[i - kStates - back]);
                }));
  }
  t.expect(t.call("pumice::ctc_paths", {scores, skips}), totals);
}

}  // namespace

Checks layer_checks() {
  using enum Operand;
  using std::bind_back;
  return {{"matmul/float32", bind_back(linear, Float32, 67, 45, 99, Input)},
          {"matmul/float16", bind_back(linear, Float16, 200, 264, 128, Input)},
          {"matmul/bfloat16", bind_back(linear, BFloat16, 67, 45, 99, Input)},
          {"matmul/deep", bind_back(linear, Float16, 24, 16, 4096, Weight)},
          {"matmul/int8", bind_back(quantized_linear, 8, 33)},
          {"matvec/float32", bind_back(linear, Float32, 1, 45, 515, Weight)},
          {"matvec/float16", bind_back(linear, Float16, 3, 72, 512, Input)},
          {"matvec/int4", bind_back(quantized_linear, 4, 1)},
          {"conv/dense", bind_back(convolution, Float16, 1, Weight)},
          {"conv/depthwise", bind_back(convolution, Float32, 24, Weight)},
          {"pool/small", bind_back(max_pool, 3)},
          {"pool/large", bind_back(max_pool, 11)},
          {"attention/float32", bind_back(attention, Float32, 37, Weight)},
          {"attention/token", bind_back(attention, Float16, 1, Weight)},
          {"attention/float16", bind_back(attention, Float16, 37, Input)},
          {"attention/gradients", attention_gradients},
          {"fft", fft},
          {"ctc", ctc_paths}};
}

}  // namespace pumice::cli
