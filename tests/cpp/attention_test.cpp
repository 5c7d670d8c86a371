#include <gtest/gtest.h>

#include "base/shape.h"
#include "kernels/attention/tiling.h"

namespace pumice::kernels {
namespace {

using Kernel = AttentionTiling::Kernel;
using Pass = AttentionPass;

constexpr DType kHalf = DType::Float16;

gpu::Capabilities with_matrices(int subgroup_size, int shared_bytes, gpu::MatrixShape shape) {
  return {.float16 = true,
          .subgroups = true,
          .cooperative_matrices = {shape},
          .subgroup_size = subgroup_size,
          .max_threads = 1024,
          .shared_bytes = shared_bytes,
          .cores = 100};
}

gpu::Capabilities desktop() {
  gpu::Capabilities device = with_matrices(32, 48 << 10, {16, 16, 16, kHalf});
  device.quad_matrices = true;
  return device;
}

std::vector<gpu::Capabilities> devices() {
  return {{},
          {.subgroups = true, .subgroup_size = 4},
          {.subgroups = true, .subgroup_size = 128, .max_threads = 256},
          desktop(),
          with_matrices(64, 64 << 10, {16, 16, 16, kHalf}),
          with_matrices(16, 16 << 10, {8, 16, 16, kHalf}),
          with_matrices(64, 32 << 10, {64, 64, 16, kHalf})};
}

AttentionTiling choose_attention(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  return attention_tilings(sizes, device).at(0);
}

void expect_fits(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  SCOPED_TRACE(fmt::format("{} rows, head {}, {}", sizes.rows, sizes.head, sizes.dtype));
  for (const AttentionTiling& tiling : attention_tilings(sizes, device)) {
    EXPECT_LE(tiling.threads, device.max_threads);
    EXPECT_LE(tiling.shared_bytes, device.shared_bytes);
    EXPECT_GE(tiling.head, sizes.head);
    EXPECT_GE(tiling.value, sizes.value);
    EXPECT_TRUE(sizes.pass == Pass::Forward || (tiling.splits == 1 && tiling.groups == 1));
  }
}

TEST(AttentionTiling, FitsEveryDevice) {
  for (const gpu::Capabilities& device : devices()) {
    for (const std::int64_t rows : {1, 3, 8, 100, 5000}) {
      for (const std::int64_t head : Ints{1, 31, 64, 80, 128, 256, kLargestHead}) {
        for (const Pass pass : {Pass::Forward, Pass::QueryGradients, Pass::KeyGradients}) {
          expect_fits({6, rows, 3000, head, head, kHalf, pass}, device);
          expect_fits({6, rows, 3000, head, 40, DType::Float32, pass}, device);
        }
      }
    }
  }
}

TEST(AttentionTiling, UsesMatricesOnlyOfTheOperandsDType) {
  const auto kernel = [](DType dtype, const gpu::Capabilities& device) {
    return choose_attention({12, 128, 128, 64, 64, dtype}, device).kernel;
  };
  EXPECT_EQ(kernel(kHalf, desktop()), Kernel::Matrices);
  EXPECT_EQ(kernel(DType::BFloat16, desktop()), Kernel::Floats);
  EXPECT_EQ(kernel(DType::Float32, desktop()), Kernel::Floats);
  EXPECT_EQ(kernel(kHalf, {}), Kernel::Floats);
}

TEST(AttentionTiling, SmallProblemsGetSmallTiles) {
  EXPECT_LT(choose_attention({12, 128, 128, 64, 64, kHalf}, desktop()).rows,
            choose_attention({12, 4096, 4096, 64, 64, kHalf}, desktop()).rows);
}

TEST(AttentionTiling, SplitsOnlyLongKeysThatWouldLeaveCoresIdle) {
  EXPECT_EQ(choose_attention({8, 1, 128, 64, 64, kHalf}, desktop()).splits, 1);
  EXPECT_GE(choose_attention({8, 1, 8192, 64, 64, kHalf}, desktop()).splits * 8, desktop().cores);
  EXPECT_EQ(choose_attention({800, 1, 8192, 64, 64, kHalf}, desktop()).splits, 1);
}

}  // namespace
}  // namespace pumice::kernels
