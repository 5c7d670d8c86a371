#include <gtest/gtest.h>

#include <random>

#include "gpu/watchdog.h"

namespace pumice::gpu {
namespace {

TEST(Watchdog, RowsCoverTheGridAndFitASubmission) {
  std::mt19937_64 random(0);
  const auto up_to_bits = [&](int bits) { return 1 + (random() >> (63 - random() % bits)); };
  for (int draw = 0; draw < 500; ++draw) {
    const auto x = static_cast<std::uint32_t>(up_to_bits(15));
    const auto y = static_cast<std::uint32_t>(up_to_bits(15));
    const std::uint64_t workgroups = std::uint64_t{x} * y;
    const std::uint64_t each = up_to_bits(20);
    const std::uint64_t most = up_to_bits(36);
    const auto cores = static_cast<int>(up_to_bits(7));
    const std::vector<Slice> rows = cut_into_rows({x, y, 1}, workgroups * each, most, cores);

    const std::uint64_t width = rows.back().grid[0];
    EXPECT_EQ(rows.back().row + 1, rows.size());
    EXPECT_LE(std::max<std::uint64_t>(width, rows.size()), 65535);
    EXPECT_GE(width * rows.size(), workgroups);
    EXPECT_LT(width * (rows.size() - 1), workgroups);
    const bool is_narrowest = std::cmp_less_equal(width, cores) || width <= workgroups / 65535 + 1;
    EXPECT_TRUE(width * each <= most || is_narrowest) << "draw " << draw;
  }
}

TEST(Watchdog, ASubmissionSuitsTheSizeOfTheGpu) {
  // An H100 does about 3 TB of work a second, and its largest usual product is left whole.
  constexpr std::uint64_t kH100 = 3'000'000'000'000;
  EXPECT_LT(default_submission_work(16, false), kH100 / 100 / 5);
  EXPECT_LT(default_submission_work(132, false), kH100 / 5);
  EXPECT_GT(default_submission_work(132, false), 2 * (std::uint64_t{1} << 39) / 16);
}

}  // namespace
}  // namespace pumice::gpu
