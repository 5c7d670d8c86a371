#include "kernels/matmul/matmul.h"

#include <gtest/gtest.h>

#include "gpu/compiler.h"
#include "graph/plan.h"
#include "kernels/conv/conv.h"

namespace pumice::kernels {
namespace {

using enum DType;

const gpu::Capabilities kBaseline;

gpu::Capabilities large_gpu() {
  return {.int64 = true,
          .float16 = true,
          .storage16 = true,
          .subgroups = true,
          .cooperative_matrices = {{16, 16, 16, Float16}, {16, 16, 16, BFloat16}},
          .quad_matrices = true,
          .max_threads = 1024,
          .shared_bytes = 49152,
          .cores = 128};
}

gpu::Capabilities with_matrices(int subgroup_size, const gpu::MatrixShape& shape) {
  gpu::Capabilities capabilities = large_gpu();
  capabilities.cooperative_matrices = {shape};
  capabilities.quad_matrices = false;
  capabilities.subgroup_size = subgroup_size;
  capabilities.shared_bytes = 32768;
  return capabilities;
}

std::int64_t workgroups(const Problem& problem, const Tiling& tiling) {
  return ceil_div(problem.m, tiling.m) * ceil_div(problem.n, tiling.n) * tiling.parts;
}

Body matrix(Launches& launches, DType dtype, const Shape& sizes, const Dims& order) {
  Operand source = launches.scratch(dtype, sizes);
  source.strides = Layout::dense(sizes, order).strides;
  return Body::reading(sizes, source);
}

Product product(Launches& launches, DType dtype, std::int64_t size, const Dims& result_order) {
  const Shape sizes{size, size};
  return matmul_product(
      matrix(launches, dtype, sizes, {0, 1}), matrix(launches, dtype, sizes, {0, 1}),
      Body::writing(sizes, matrix(launches, dtype, sizes, result_order).operands[0]));
}

TEST(Matmul, ChoosesTheAlgorithmByDtypeAndDevice) {
  const auto algorithm = [](DType dtype, std::int64_t m, const gpu::Capabilities& capabilities) {
    return choose_tiling({.dtype = dtype, .m = m, .n = 4096, .k = 4096}, capabilities).algorithm;
  };
  EXPECT_EQ(algorithm(Float16, 512, large_gpu()), Algorithm::Cooperative);
  EXPECT_EQ(algorithm(Float32, 512, large_gpu()), Algorithm::Registers);
  EXPECT_EQ(algorithm(Float16, 512, kBaseline), Algorithm::Registers);
  EXPECT_EQ(algorithm(BFloat16, 512, with_matrices(64, {16, 16, 16, Float16})),
            Algorithm::Registers);
}

TEST(Matmul, UsesWhicheverMatricesTheDeviceLists) {
  const Problem problem{.dtype = Float16, .m = 512, .n = 512, .k = 512};
  for (const auto& capabilities :
       {with_matrices(64, {16, 16, 16, Float16}), with_matrices(16, {8, 16, 16, Float16}),
        with_matrices(8, {8, 8, 8, Float16})}) {
    const Tiling tiling = choose_tiling(problem, capabilities);
    EXPECT_EQ(tiling.algorithm, Algorithm::Cooperative);
    EXPECT_FALSE(tiling.direct[0] || tiling.direct[1]);
  }
}

TEST(Matmul, SpreadsSmallProductsOverTheCores) {
  for (const DType dtype : {Float16, Float32}) {
    for (const Problem& problem : {Problem{.dtype = dtype, .m = 128, .n = 768, .k = 3072},
                                   Problem{.dtype = dtype, .m = 32, .n = 32, .k = 1 << 20},
                                   Problem{.dtype = dtype, .m = 1, .n = 1, .k = 1 << 24}}) {
      EXPECT_GE(workgroups(problem, choose_tiling(problem, large_gpu())), 64) << problem.m;
    }
  }
}

TEST(Matmul, GivesLargeProductsLargeTilesAndOnePart) {
  const Tiling tiling =
      choose_tiling({.dtype = Float16, .m = 4096, .n = 4096, .k = 4096}, large_gpu());
  EXPECT_GE(tiling.m * tiling.n, 128 * 128);
  EXPECT_EQ(tiling.parts, 1);
}

TEST(Matmul, EveryCandidateFitsTheDeviceAndHasNoEmptyPart) {
  for (const DType dtype : {Float16, Float32, Int64}) {
    for (const std::int64_t m : {1, 5, 300}) {
      const Problem problem{.dtype = dtype, .m = m, .n = 300, .k = 9001};
      const std::vector<Tiling> tilings = candidate_tilings(problem, kBaseline);
      EXPECT_FALSE(tilings.empty());
      for (const Tiling& tiling : tilings) {
        EXPECT_TRUE(map_tiling(problem, tiling, kBaseline));
        EXPECT_LT((tiling.parts - 1) * tiling.part_depth(problem.k), problem.k);
      }
    }
  }
}

TEST(Matmul, KeepsFloat32SumsShortInConvolutionsAndSplitProducts) {
  for (const bool are_patches : {false, true}) {
    const Problem problem{
        .dtype = Float32, .m = 72, .n = 2844, .k = 16072, .are_patches = {false, are_patches}};
    for (const Tiling& tiling : candidate_tilings(problem, large_gpu())) {
      if (tiling.parts == 1 && !are_patches) continue;
      const int stretch = map_tiling(problem, tiling, large_gpu()).value().stretch;
      EXPECT_LE((stretch > 0 ? stretch : tiling.part_depth(problem.k)) / tiling.slices, 512);
    }
  }
}

TEST(Matmul, TurnsTheProductSoThatItStoresAlongRows) {
  Launches launches{kBaseline};
  EXPECT_EQ(oriented(product(launches, Float32, 64, {0, 1})).result_axes[2], Dims{1});
  EXPECT_EQ(oriented(product(launches, Float32, 64, {1, 0})).result_axes[2], Dims{0});
}

// Most of these run on no device that the tests are sure to have.
TEST(Matmul, EveryCandidateOfALargeGpuCompiles) {
  const gpu::Capabilities capabilities = large_gpu();
  for (const DType dtype : {Float16, BFloat16}) {
    Launches launches{capabilities};
    Product square = product(launches, dtype, 256, {0, 1});
    square.factors[1] = square.factors[0];
    for (const Tiling& tiling : candidate_tilings(describe(square, launches), capabilities)) {
      if (tiling.parts > 1) continue;
      plan_product(launches, square, tiling);
      EXPECT_FALSE(gpu::compile(launches.list.back().source()).empty());
    }
  }
}

// Runs one tiling on this machine's device, with small whole numbers, whose sums are exact.
void expect_exact_product(const Launches& start, const Product& product, const Tiling& tiling) {
  gpu::Device& device = gpu::Device::get(0);
  Launches launches = start;
  plan_product(launches, product, tiling);
  const graph::Plan plan(device, launches);
  const gpu::BufferPtr arena = device.allocate(plan.arena().bytes);
  const auto span = [&](BufferId id) {
    return gpu::Span{arena.get(), plan.arena().offsets[id], launches.buffer_bytes[id]};
  };

  // Each factor's element at a position is a function of it.
  const auto digit = [](std::int64_t position) { return position * position % 1009 % 4; };
  constexpr std::array<std::uint16_t, 4> kHalves{0, 0x3c00, 0x4000, 0x4200};
  for (const BufferId id : {0, 1}) {
    std::vector<std::uint16_t> bits(span(id).size / 2);
    for (std::int64_t i = 0; i < std::ssize(bits); ++i) bits[i] = kHalves[digit(i)];
    device.stream().upload(span(id), bits.data());
  }
  for (std::size_t i = 0; i < plan.launches().size(); ++i) {
    device.stream().launch(graph::Plan::BoundLaunch(plan, i, {{}, {}, arena.get()}).dispatch);
  }
  const Problem problem = describe(product, launches);
  std::vector<float> sums(problem.m * problem.n);
  device.stream().download(sums.data(), span(2));

  const Strides& a = product.factors[0].body.operands[0].strides;
  const Strides& b = product.factors[1].body.operands[0].strides;
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    std::int64_t expected = 0;
    for (std::int64_t k = 0; k < problem.k; ++k) {
      expected += digit(i / problem.n * a[0] + k * a[1]) * digit(k * b[0] + i % problem.n * b[1]);
    }
    ASSERT_EQ(sums[i], expected) << tiling.m << " x " << tiling.n << " x " << tiling.k << " at "
                                 << i;
  }
}

// The tuner may pick any of them. A software device is slow to compile, so it takes one layout.
TEST(Matmul, EveryCandidateIsRightOnThisDevice) {
  const int layouts = gpu::devices().at(0).software ? 1 : 8;
  for (int layout = 0; layout < layouts; ++layout) {
    const auto order = [&](int bit) { return (layout >> bit & 1) != 0 ? Dims{1, 0} : Dims{0, 1}; };
    Launches launches{gpu::Device::get(0).capabilities(), layout >= 4};
    const Body a = matrix(launches, Float16, {72, 584}, order(0));
    const Body b = matrix(launches, Float16, {584, 136}, order(1));
    const Body result = Body::writing({72, 136}, launches.scratch(Float32, {72, 136}));
    const Product ragged = matmul_product(a, b, result);
    for (const Tiling& tiling :
         candidate_tilings(describe(ragged, launches), launches.capabilities)) {
      if (tiling.parts == 1) expect_exact_product(launches, ragged, tiling);
    }
  }
}

TEST(Convolution, WritesNoPatchesOut) {
  Launches launches{kBaseline};
  const Dims channels_last{0, 3, 4, 1, 2};
  const Shape sizes{8, 1, 64, 56, 56};
  const Body image = matrix(launches, Float16, sizes, channels_last);
  const Body weight = matrix(launches, Float16, {1, 64, 64, 3, 3}, {0, 1, 3, 4, 2});
  const Body result =
      Body::writing(sizes, matrix(launches, Float16, sizes, channels_last).operands[0]);
  plan_convolution(launches, {{{1, 1}, {1, 1}, {1, 1}}, image, weight, result});
  EXPECT_EQ(launches.list.size(), 1);
  EXPECT_EQ(launches.buffer_bytes.size(), 3);
}

TEST(Convolution, TreatsSinglePixelsAndTilingPatchesAsAMatrix) {
  EXPECT_TRUE(has_plain_patches({{2, 2}, {0, 0}, {1, 1}}, {1, 1}));
  EXPECT_TRUE(has_plain_patches({{16, 16}, {0, 0}, {1, 1}}, {16, 16}));
  EXPECT_FALSE(has_plain_patches({{1, 1}, {1, 1}, {1, 1}}, {1, 1}));
  EXPECT_FALSE(has_plain_patches({{2, 2}, {0, 0}, {1, 1}, true}, {2, 2}));
}

}  // namespace
}  // namespace pumice::kernels
