#include <gtest/gtest.h>

#include "kernels/matvec/tiling.h"

namespace pumice::kernels::matvec {
namespace {

const gpu::Capabilities kBaseline;
const gpu::Capabilities kLargeGpu{
    .subgroups = true, .max_threads = 1024, .shared_bytes = 49152, .cores = 128};
const gpu::Capabilities kWideGpu{
    .subgroups = true, .subgroup_size = 128, .max_threads = 1024, .shared_bytes = 32768};

std::vector<Problem> problems() {
  std::vector<Problem> all;
  for (const std::int64_t m : {1, 3, 8}) {
    for (const std::int64_t n : {8, 2048, 1 << 20}) {
      for (const std::int64_t k : {32, 576, 1 << 20}) {
        const Problem plain{.m = m, .n = n, .k = k};
        const auto add = [&](const auto& change) { change(all.emplace_back(plain)); };
        add([](Problem& p) { p.matrices = 2, p.computes_rows = true; });
        add([](Problem& p) { p.matrices = 2, p.along_k = false; });
        add([](Problem& p) { p.width = 32, p.is_quantized = true; });
        add([](Problem& p) { p.width = 1, p.sum_bytes = 8; });
        add([](Problem& p) { p.width = 1, p.along_k = false; });
      }
    }
  }
  return all;
}

TEST(Matvec, EveryTilingFitsTheDeviceAndHasNoEmptyPart) {
  for (const gpu::Capabilities& device : {kBaseline, kLargeGpu, kWideGpu}) {
    for (const Problem& problem : problems()) {
      const Tiling tiling = choose_tiling(problem, device);
      EXPECT_LE(tiling.threads, device.max_threads);
      EXPECT_EQ(tiling.threads % device.subgroup_size, 0);
      EXPECT_EQ(tiling.threads % tiling.slices, 0);
      EXPECT_LE(tiling.shared_bytes(problem, device), device.shared_bytes);
      EXPECT_LT((tiling.parts - 1) * tiling.part_depth(problem), problem.k);
    }
  }
}

TEST(Matvec, SpreadsOverTheCores) {
  for (const Problem& problem : {Problem{.n = 576, .k = 576}, Problem{.n = 1, .k = 1 << 24},
                                 Problem{.n = 16, .k = 1 << 20, .along_k = false}}) {
    EXPECT_GE(choose_tiling(problem, kLargeGpu).workgroups(problem), 64) << problem.n;
  }
}

TEST(Matvec, TakesANormInOneLaunch) {
  for (const std::int64_t k : {576, 2048, 4096, 8192}) {
    const Tiling tiling = choose_tiling({.n = 1024, .k = k, .computes_rows = true}, kLargeGpu);
    EXPECT_TRUE(tiling.is_staged) << k;
    EXPECT_EQ(tiling.parts, 1) << k;
  }
}

}  // namespace
}  // namespace pumice::kernels::matvec
