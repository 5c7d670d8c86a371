// The planners of scans and windows, on made-up devices.
#include <gtest/gtest.h>

#include "kernels/scan/scan.h"
#include "kernels/window/window.h"

namespace pumice::kernels {
namespace {

const gpu::Capabilities kFewCores{.cores = 4};
const gpu::Capabilities kManyCores{.max_threads = 1024, .shared_bytes = 49152, .cores = 132};

Body reading(Launches& launches, const Shape& sizes) {
  return Body::reading(sizes, launches.scratch(DType::Float32, sizes));
}

Body writing(Launches& launches, const Shape& sizes) {
  return Body::writing(sizes, launches.scratch(DType::Float32, sizes));
}

std::vector<Launch> cumsum(const gpu::Capabilities& device, const Shape& sizes, std::int64_t dim) {
  Launches launches{device};
  plan_scan(launches, Scan::Sum, dim, reading(launches, sizes), writing(launches, sizes));
  return launches.list;
}

Launch mean_pool(const gpu::Capabilities& device, const Shape& from, const Shape& to) {
  Launches launches{device};
  const Windows windows{Window::adaptive(from[2], to[2]), Window::adaptive(from[3], to[3])};
  const Body output = writing(launches, to);
  plan_window(launches, Pool::Mean, windows, reading(launches, from), &output, nullptr);
  return launches.list.at(0);
}

std::int64_t workgroups(const Launch& launch) {
  return std::int64_t{launch.grid[0]} * launch.grid[1];
}

TEST(ScanPlanner, TakesOnePassOverManyRows) {
  for (std::int64_t dim = 0; dim < 4; ++dim) {
    EXPECT_EQ(cumsum(kManyCores, {32, 64, 128, 128}, dim).size(), 1) << dim;
  }
  EXPECT_EQ(cumsum(kManyCores, {8'000'001, 3}, 1).size(), 1);
}

TEST(ScanPlanner, FillsTheDeviceOnEveryShape) {
  for (const std::int64_t outer : {1, 7, 1000}) {
    for (const std::int64_t inner : {1, 2, 3, 33, 128, 4097}) {
      const Shape sizes{outer, 30'000'000 / (outer * inner), inner};
      const std::vector<Launch> launches = cumsum(kManyCores, sizes, 1);
      EXPECT_GE(workgroups(launches.front()), kManyCores.cores) << fmt::to_string(sizes);
      EXPECT_GE(workgroups(launches.back()), kManyCores.cores) << fmt::to_string(sizes);
    }
  }
}

TEST(ScanPlanner, CutsRowsOnlyIfCoresWouldIdle) {
  EXPECT_EQ(cumsum(kFewCores, {32, 500'000}, 1).size(), 1);
  EXPECT_GT(cumsum(kManyCores, {32, 500'000}, 1).size(), 1);
  EXPECT_EQ(cumsum(kManyCores, {1, 5000}, 1).size(), 1);
}

TEST(ScanPlanner, KeepsSizesOutOfShaders) {
  EXPECT_EQ(cumsum(kManyCores, {1000, 3}, 1)[0].key, cumsum(kManyCores, {77, 901}, 1)[0].key);
  EXPECT_EQ(cumsum(kFewCores, {9, 5, 3}, 1)[0].key, cumsum(kFewCores, {70, 90, 7}, 1)[0].key);
}

TEST(WindowPlanner, BakesOnlySmallWindows) {
  EXPECT_EQ(mean_pool(kFewCores, {2, 3, 8, 8}, {2, 3, 4, 4}).shader, "kernels/window/fixed.glsl");
  EXPECT_EQ(mean_pool(kFewCores, {2, 3, 50, 61}, {2, 3, 7, 7}).key,
            mean_pool(kFewCores, {5, 9, 99, 13}, {5, 9, 2, 3}).key);
}

TEST(WindowPlanner, GivesALargeWindowAWholeWorkgroup) {
  EXPECT_EQ(workgroups(mean_pool(kManyCores, {1, 3, 512, 512}, {1, 3, 2, 2})), 12);
}

}  // namespace
}  // namespace pumice::kernels
