// Plans row programs for made-up devices.
#include "kernels/rows/rows.h"

#include <gtest/gtest.h>

#include <set>

#include "kernels/rows/tiling.h"

namespace pumice::kernels {
namespace {

using rows::Tiling;

const gpu::Capabilities kPhone{.subgroup_size = 16, .cores = 4};
const gpu::Capabilities kServer{
    .int64 = true, .subgroups = true, .max_threads = 1024, .shared_bytes = 49152, .cores = 128};

// A row program over one dim of a contiguous float32 array, as fusion would build it.
class Rows {
 public:
  Rows(const gpu::Capabilities& device, const Shape& sizes, std::int64_t dim)
      : launches_{device}, dim_(dim), body_{sizes, Dims(sizes.size(), kRow)} {
    body_.origins[dim] = kColumn;
    x_ = argument(launches_.scratch(DType::Float32, sizes));
  }

  Rows& sum() { return store(reduce(Reduction::Sum, x_), true); }

  Rows& softmax() {
    const Expr term = exp(x_ - reduce(Reduction::Max, x_));
    return store(term / reduce(Reduction::Sum, term), false);
  }

  Rows& variance() {
    const Expr count = argument({.kind = Operand::Kind::Number,
                                 .dtype = DType::Float32,
                                 .strides = Strides(body_.rank(), 0),
                                 .number = body_.sizes[dim_]});
    const Expr deviation = x_ - reduce(Reduction::Sum, x_) / count;
    const Expr excess = reduce(Reduction::Sum, deviation);
    return store(reduce(Reduction::Sum, deviation * deviation) - excess * excess / count, true);
  }

  Rows& range() { return store(reduce(Reduction::Max, x_) - reduce(Reduction::Min, x_), true); }

  rows::Program program() const { return rows::Program::from(body_, reductions_); }
  Tiling tiling() const { return rows::choose_tiling(program(), launches_); }

  std::vector<Launch> launches() {
    plan_rows(launches_, body_, reductions_);
    return launches_.list;
  }

 private:
  Expr argument(const Operand& operand) {
    body_.operands.push_back(operand);
    return Expr::argument(static_cast<int>(body_.operands.size()) - 1, operand.dtype);
  }

  Expr reduce(Reduction reduction, const Expr& value) {
    const DType dtype = value.dtype();
    const auto id = static_cast<int>(reductions_.size());
    reductions_.push_back(reduction);
    body_.values.push_back(value);
    body_.results.push_back(dtype);
    return argument({Operand::Kind::Result, dtype, id, Strides(body_.rank(), 0)});
  }

  Rows& store(const Expr& value, bool once_a_row) {
    Shape sizes = body_.sizes;
    if (once_a_row) sizes[dim_] = 1;
    Operand target = launches_.scratch(value.dtype(), sizes);
    if (once_a_row) target.strides[dim_] = 0;
    body_.stores.push_back({target, value});
    return *this;
  }

  Launches launches_;
  std::int64_t dim_;
  Body body_;
  std::vector<Reduction> reductions_;
  Expr x_;
};

TEST(Rows, IndependentReductionsShareAPass) {
  EXPECT_EQ(Rows(kServer, {8, 64}, 1).range().program().passes(), 1);
  EXPECT_EQ(Rows(kServer, {8, 64}, 1).softmax().program().passes(), 2);
}

TEST(Rows, ThreadsFollowMemory) {
  const Tiling along = Rows(kServer, {4096, 4096}, 1).sum().tiling();
  EXPECT_FALSE(along.across);
  EXPECT_EQ(along.spacing, 1);
  const Tiling across = Rows(kServer, {64, 128, 4096}, 1).sum().tiling();
  EXPECT_TRUE(across.across);
  EXPECT_GE(across.spacing * across.width * 4, 64);
}

TEST(Rows, MisalignedWordsTakeVectorsOnlyToAlignLongStores) {
  EXPECT_EQ(Rows(kServer, {4096, 128}, 1).sum().tiling().width, 4);
  EXPECT_EQ(Rows(kServer, {4096, 9001}, 1).sum().tiling().width, 1);
  EXPECT_TRUE(Rows(kServer, {4096, 9001}, 1).softmax().tiling().peeled);
}

TEST(Rows, ShortRowsShareASubgroup) {
  const Tiling tiling = Rows(kServer, {1 << 23, 4}, 1).sum().tiling();
  EXPECT_EQ(tiling.team, 1);
  EXPECT_GT(tiling.repeats, 1);
}

TEST(Rows, RowsAreReadOnceIfTheDeviceCanHoldThem) {
  EXPECT_TRUE(Rows(kServer, {4096, 16384}, 1).softmax().tiling().held);
  EXPECT_FALSE(Rows(kPhone, {4096, 16384}, 1).softmax().tiling().held);
}

TEST(Rows, FewLongRowsAreSplitToFillTheDevice) {
  for (const auto& [sizes, dim] : {std::pair(Shape{8, 1 << 22}, 1), {Shape{1 << 23, 4}, 0}}) {
    const Tiling tiling = Rows(kServer, sizes, dim).sum().tiling();
    EXPECT_GE(tiling.tiles * tiling.parts, kServer.cores);
    EXPECT_EQ(Rows(kServer, sizes, dim).sum().launches().size(), 2);
    // One pass finds both the maximum and the sum.
    EXPECT_EQ(Rows(kServer, sizes, dim).softmax().launches().size(), 3);
  }
  EXPECT_EQ(Rows(kServer, {4096, 4096}, 1).softmax().launches().size(), 1);
}

TEST(Rows, AVarianceReadsSplitRowsOnce) {
  EXPECT_EQ(Rows(kServer, {1 << 20, 64}, 0).variance().launches().size(), 2);
}

TEST(Rows, LargeTeamsSpareShortColumnsASplit) {
  EXPECT_EQ(Rows(kServer, {4096, 768}, 0).sum().launches().size(), 1);
}

TEST(Rows, EveryTilingFitsItsDeviceAndBoundsAThreadsWork) {
  for (const gpu::Capabilities* device : {&kPhone, &kServer}) {
    for (const std::int64_t outer : {2, 37, 4096, 20001}) {
      for (const std::int64_t inner : {2, 4, 129, 768, 50000}) {
        for (const std::int64_t dim : {0, 1}) {
          const Tiling t = Rows(*device, {outer, inner}, dim).softmax().tiling();
          EXPECT_LE(t.threads, device->max_threads);
          EXPECT_LE(t.team * t.spacing, t.threads);
          EXPECT_LE(t.threads * t.row_width() * 4, device->shared_bytes);
          const std::int64_t rows_a_tile = std::int64_t{t.threads} / t.team * t.repeats;
          EXPECT_GE(t.tiles * rows_a_tile * t.row_width(), dim == 0 ? inner : outer);
          EXPECT_LE((dim == 0 ? outer : inner) / (t.parts * t.team * t.steps * t.column_width()),
                    128);
        }
      }
    }
  }
}

TEST(Rows, NewShapesShareAFewShaders) {
  std::set<std::uint64_t> keys;
  for (std::int64_t i = 1; i <= 100; ++i) {
    keys.insert(Rows(kServer, {i * 12, i * 37}, 1).softmax().launches()[0].key);
  }
  EXPECT_LE(keys.size(), 6);
}

}  // namespace
}  // namespace pumice::kernels
