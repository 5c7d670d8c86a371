#include "expr/expr.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/error.h"
#include "expr/glsl.h"

namespace pumice {
namespace {

using enum DType;

const Expr x = Expr::argument(0, Float32);
const Expr y = Expr::argument(1, Float32);
const Expr n = Expr::argument(0, Int32);
const Expr half = Expr::argument(0, Float16);

bool same(const Expr& a, const Expr& b) { return a.hash() == b.hash(); }

std::string glsl(const Expr& expr) {
  return glsl_statements(expr, [](int index) { return fmt::format("in{}", index); });
}

template <class Build>
std::optional<Fault> fault_of(const Build& build) {
  try {
    build();
  } catch (const Error& error) {
    return error.fault();
  }
  return std::nullopt;
}

TEST(Expr, HashFollowsStructure) {
  EXPECT_TRUE(same(exp(x) + y, exp(x) + y));
  EXPECT_FALSE(same(x - y, y - x));
  EXPECT_FALSE(same(exp(x), log(x)));
  EXPECT_FALSE(same(x, n));
  EXPECT_FALSE(same(x + 0.0, x + -0.0));
}

TEST(Expr, FoldsWhatIsExact) {
  EXPECT_TRUE(same(1 * x / 1, x));
  EXPECT_TRUE(same(0 + n + 0, n));
  EXPECT_TRUE(same(cast(widen(half), Float16), half));
  EXPECT_TRUE(same(where(true, x, y), x));
  EXPECT_TRUE(same(cast(Expr::constant(300, Int64), UInt8), Expr::constant(44, UInt8)));
}

TEST(Expr, KeepsWhatIsNot) {
  EXPECT_FALSE(same(x + 0, x));
  EXPECT_FALSE(same(1 / x, x));
  EXPECT_FALSE(same(widen(cast(x, Float16)), x));
  EXPECT_FALSE(same(cast(cast(n, Float32), Int32), n));
}

TEST(Expr, RoundsConstantsToTheirDtype) {
  const auto rounds = [](double from, DType dtype, double to) {
    return same(widen(Expr::constant(from, dtype)), Expr::constant(to, Float32));
  };
  EXPECT_TRUE(rounds(2049, Float16, 2048));
  EXPECT_TRUE(rounds(2051, Float16, 2052));
  EXPECT_TRUE(rounds(65519, Float16, 65504));
  EXPECT_TRUE(rounds(-65520, Float16, -INFINITY));
  EXPECT_TRUE(rounds(0x1.8p-24, Float16, 0x1p-23));
  EXPECT_TRUE(rounds(257, BFloat16, 256));
}

TEST(Expr, RefusesOperandsThatItCannotCompute) {
  EXPECT_EQ(fault_of([] { return exp(cast(x, Float64)); }), Fault::Unsupported);
  EXPECT_EQ(fault_of([] { return x & y; }), Fault::NotImplemented);
  EXPECT_EQ(fault_of([] { return half + half; }), Fault::NotImplemented);
  EXPECT_EQ(fault_of([] { return x + n; }), Fault::Runtime);
  EXPECT_EQ(fault_of([] { return n * 0.5; }), Fault::Runtime);
}

TEST(Expr, SubstitutesAndFoldsAgain) {
  const std::array arguments{exp(y), Expr::constant(1, Float32)};
  EXPECT_TRUE(same(substitute(x * y, arguments), exp(y)));
  EXPECT_EQ(fault_of([] { return substitute(x, std::array{n}); }), Fault::Runtime);
}

// As a tree, this expression would have 2^100 leaves.
TEST(Expr, WalksSharedPartsOnce) {
  Expr power = x;
  for (int i = 0; i < 100; ++i) power = power * power;
  std::vector<int> read;
  for_each_argument(substitute(power, std::array{y}), [&](int index) { read.push_back(index); });
  EXPECT_EQ(read, std::vector{1});
}

TEST(Glsl, SharesEqualSubexpressions) {
  EXPECT_EQ(glsl(exp(x) + exp(x)),
            "  float expr_0 = in0;\n"
            "  float expr_1 = math_exp(expr_0);\n"
            "  float expr_2 = add(expr_1, expr_1);\n"
            "  return expr_2;\n");
}

TEST(Glsl, SpellsEveryConstant) {
  EXPECT_EQ(glsl_constant(2, Float32), "2.00000000");
  EXPECT_EQ(glsl_constant(-INFINITY, Float16), "uintBitsToFloat(0xff800000u)");
  EXPECT_EQ(glsl_constant(-1, UInt8), "255");
  EXPECT_EQ(glsl_constant(-2, Int64), "decode_int64(uvec2(0xfffffffeu, 0xffffffffu))");
}

TEST(Glsl, LeavesTheLastRoundingToTheEncoder) {
  EXPECT_TRUE(same(before_encoding(cast(exp(x), Float16)), exp(x)));
  EXPECT_TRUE(same(before_encoding(cast(x, Int8)), cast(x, Int32)));
  EXPECT_TRUE(same(before_encoding(cast(x, Bool)), cast(x, Bool)));
}

TEST(Glsl, FindsFloat64Anywhere) {
  EXPECT_TRUE(uses_float64(cast(x, Float64) > 0));
  EXPECT_FALSE(uses_float64(x * 0.1));
}

}  // namespace
}  // namespace pumice
