// Sizes are odd where they can be, so that each kernel meets its edges too.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "checks.h"
#include "runtime/random_state.h"

namespace pumice::cli {
namespace {

using enum DType;
using runtime::Ref;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// It is larger than the rings that stage copies.
void large_copy(Trial& t) {
  const Array x = t.integers(Int32, {1'700'001}, -1'000'000, 1'000'000);
  t.expect(t.call("neg", {x}), tabulate(x.count(), [&](Index i) { return -x[i]; }));
}

// `most` bounds integers. The slice leaves the elements of one factor misaligned.
void multiply_add(Trial& t, DType dtype, Index most) {
  constexpr Index kCount = 1001;
  const auto draw = [&](Index count) {
    return is_floating(dtype) ? t.reals(dtype, {count}) : t.integers(dtype, {count}, -most, most);
  };
  const Array a = draw(kCount + 1);
  const Array b = draw(kCount);
  const Ref product = t.call("mul.Tensor", {t.call("slice.Tensor", {a, 0, 1}), b});
  t.expect(t.call("add.Tensor", {product, b}),
           tabulate(kCount, [&](Index i) { return a[i + 1] * b[i] + b[i]; }));
}

void long_division(Trial& t) {
  const Array a = t.integers(Int64, {301}, -(Index{1} << 52), Index{1} << 52);
  const Array b = t.integers(Int64, {301}, 1, Index{1} << 36);
  t.expect(t.call("fmod.Tensor", {a, b}),
           tabulate(a.count(), [&](Index i) { return std::fmod(a[i], b[i]); }));
}

void maths(Trial& t) {
  const Numbers edges{0, 100, -100, 3e4, -3e4, kInfinity, -kInfinity, kNan};
  const auto value = [&](Index i) { return i < 8 ? edges[i] : static_cast<double>(i - 128) / 16; };
  const Array x = t.input(Float32, {255}, tabulate(255, value));
  const Array y = t.reals(Float32, {255});
  const auto expect = [&](const char* op, double (*function)(double)) {
    t.expect(t.call(op, {x}), tabulate(x.count(), [&](Index i) { return function(x[i]); }));
  };
  expect("tanh", [](double v) { return std::tanh(v); });
  expect("sin", [](double v) { return std::sin(v); });
  expect("erf", [](double v) { return std::erf(v); });
  expect("log", [](double v) { return std::log(v); });
  expect("atanh", [](double v) { return std::atanh(v); });
  expect("sigmoid", [](double v) { return 1 / (1 + std::exp(-v)); });
  t.expect(t.call("maximum", {x, y}),
           tabulate(x.count(), [&](Index i) { return std::max(x[i], y[i]); }));
}

void transpose(Trial& t, DType dtype, Index rows, Index columns) {
  const Array x = t.reals(dtype, {rows, columns});
  t.expect(t.call("t", {x}),
           tabulate(x.count(), [&](Index i) { return x[i % rows * columns + i / rows]; }));
}

// Philox 4x32-10 (Salmon et al., 2011), for the first draw of a seed.
std::array<std::uint32_t, 4> philox(std::uint32_t seed, std::uint32_t block) {
  std::array<std::uint32_t, 4> x{block};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t a = std::uint64_t{x[0]} * 0xd2511f53;
    const std::uint64_t b = std::uint64_t{x[2]} * 0xcd9e8d57;
    x = {static_cast<std::uint32_t>(b >> 32) ^ x[1] ^ (seed + round * 0x9e3779b9),
         static_cast<std::uint32_t>(b),
         static_cast<std::uint32_t>(a >> 32) ^ x[3] ^ (round * 0xbb67ae85),
         static_cast<std::uint32_t>(a)};
  }
  return x;
}

void uniform(Trial& t) {
  constexpr std::uint32_t kSeed = 7;
  runtime::seed_default_random_states(kSeed);
  const Array x = t.reals(Float32, {1001});
  t.expect(t.call("rand_like", {x}), tabulate(x.count(), [](Index i) {
             return (philox(kSeed, i / 4)[i % 4] & 0xffffff) * 0x1p-24;
           }));
}

// Along the middle of three dims.
void sum(Trial& t, DType dtype, Index outer, Index length, Index inner) {
  const Array x = t.reals(dtype, {outer, length, inner});
  t.expect(t.call("sum.dim_IntList", {x, {1}}), tabulate(outer * inner, [&](Index i) {
             const Index first = i / inner * length * inner + i % inner;
             return sum_of(length, [&](Index k) { return x[first + k * inner]; });
           }));
}

void softmax(Trial& t, DType dtype, Index length) {
  const Array x = t.reals(dtype, {9, length});
  const Numbers totals = tabulate(9, [&](Index row) {
    return sum_of(length, [&](Index k) { return std::exp(x[row * length + k]); });
  });
  t.expect(t.call("softmax.int", {x, 1}),
           tabulate(x.count(), [&](Index i) { return std::exp(x[i]) / totals[i / length]; }));
}

void argmax(Trial& t) {
  constexpr Index kLength = 777;
  const Array x = t.integers(Int8, {5, kLength}, -100, 100);
  t.expect(t.call("argmax", {x, 1}), tabulate(5, [&](Index row) {
             const auto first = x.values.begin() + row * kLength;
             return std::max_element(first, first + kLength) - first;
           }));
}

void cumsum(Trial& t, DType dtype, Index length, Index inner) {
  const Array x = t.integers(dtype, {length, inner}, -100, 100);
  Numbers sums = x.values;
  for (Index i = inner; i < x.count(); ++i) sums[i] += sums[i - inner];
  t.expect(t.call("cumsum", {x, 0}), sums);
}

void sort(Trial& t) {
  const Array x = t.integers(Float32, {20'001}, -999, 999);
  Numbers order = tabulate(x.count(), std::identity());
  std::ranges::stable_sort(order, {}, [&](double i) { return x[static_cast<Index>(i)]; });
  const std::vector<Ref> sorted = t.call("sort", {x}, 2);
  t.expect(sorted[0],
           tabulate(x.count(), [&](Index i) { return x[static_cast<Index>(order[i])]; }));
  t.expect(sorted[1], order);
}

void search(Trial& t) {
  const Array bounds = t.input(Int32, {301}, tabulate(301, [](Index i) { return i * i; }));
  const Array x = t.integers(Int32, {999}, -10, 99'999);
  t.expect(t.call("searchsorted.Tensor", {bounds, x}), tabulate(x.count(), [&](Index i) {
             return std::ranges::lower_bound(bounds.values, x[i]) - bounds.values.begin();
           }));
}

void nonzero(Trial& t) {
  const Array x = t.integers(Bool, {20'001}, 0, 1);
  Numbers places = tabulate(x.count(), std::identity());
  std::erase_if(places, [&](double i) { return x[static_cast<Index>(i)] == 0; });
  t.expect(t.call("nonzero", {x}), places);
}

void gather(Trial& t) {
  constexpr Index kWidth = 13;
  const Array table = t.reals(Float16, {50, kWidth});
  const Array index = t.integers(Int64, {77}, 0, 49);
  t.expect(t.call("index_select", {table, 0, index}), tabulate(77 * kWidth, [&](Index i) {
             return table[static_cast<Index>(index[i / kWidth]) * kWidth + i % kWidth];
           }));
}

// Neighbouring threads store bytes of one word.
void scatter(Trial& t) {
  constexpr Index kCount = 1009;
  const Array base = t.integers(Int8, {kCount}, -100, 100);
  const Array index = t.input(Int64, {700}, tabulate(700, [](Index i) { return 3 * i % kCount; }));
  const Array x = t.integers(Int8, {700}, -100, 100);
  Numbers expected = base.values;
  for (Index i = 0; i < x.count(); ++i) expected[static_cast<Index>(index[i])] = x[i];
  t.expect(t.call("scatter.src", {base, 0, index, x}), expected);
}

void index_add(Trial& t, Index count, Index width) {
  constexpr Index kPlaces = 301;
  const Array base = t.reals(Float32, {kPlaces, width});
  const Array index = t.integers(Int64, {count}, 0, kPlaces - 1);
  const Array x = t.reals(Float32, {count, width});
  Numbers sums = base.values;
  for (Index i = 0; i < x.count(); ++i) {
    sums[static_cast<Index>(index[i / width]) * width + i % width] += x[i];
  }
  t.expect(t.call("index_add", {base, 0, index, x}), sums);
}

}  // namespace

Checks array_checks() {
  using std::bind_back;
  return {{"copy", large_copy},
          {"map/int8", bind_back(multiply_add, Int8, 10)},
          {"map/int16", bind_back(multiply_add, Int16, 180)},
          {"map/int64", bind_back(multiply_add, Int64, 1 << 26)},
          {"map/float16", bind_back(multiply_add, Float16, 0)},
          {"map/bfloat16", bind_back(multiply_add, BFloat16, 0)},
          {"map/float64", bind_back(multiply_add, Float64, 0)},
          {"map/division", long_division},
          {"map/maths", maths},
          {"map/random", uniform},
          {"map/gather", gather},
          {"map/scatter", scatter},
          {"transpose/tiles", bind_back(transpose, Float16, 259, 261)},
          {"transpose/lines", bind_back(transpose, Float32, 9, 2048)},
          {"rows/long", bind_back(sum, Float32, 3, 50'001, 1)},
          {"rows/columns", bind_back(sum, Float16, 1, 301, 132)},
          {"rows/softmax", bind_back(softmax, Float16, 777)},
          {"rows/short", bind_back(softmax, Float32, 11)},
          {"rows/argmax", argmax},
          {"scan/long", bind_back(cumsum, Float32, 70'001, 1)},
          {"scan/narrow", bind_back(cumsum, Int64, 999, 3)},
          {"scan/wide", bind_back(cumsum, Float32, 33, 260)},
          {"scan/strips", bind_back(cumsum, Float32, 16, 140'001)},
          {"sort", sort},
          {"search", search},
          {"nonzero", nonzero},
          {"index_add/atomic", bind_back(index_add, 10'001, 1)},
          {"index_add/sorted", bind_back(index_add, 1001, 12)}};
}

}  // namespace pumice::cli
