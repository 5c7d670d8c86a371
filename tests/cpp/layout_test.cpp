#include "base/layout.h"

#include <gtest/gtest.h>

namespace pumice {
namespace {

TEST(Layout, ViewSplitsAndMergesRuns) {
  const Layout sliced{{4, 6}, {12, 2}, 5};
  EXPECT_EQ(sliced.viewed({2, 1, 12}), (Layout{{2, 1, 12}, {24, 24, 2}, 5}));
}

TEST(Layout, ViewCannotMergeTransposedDims) {
  EXPECT_FALSE(Layout::contiguous({4, 6}).permuted({1, 0}).viewed({24}));
}

TEST(Layout, PermutedIsDenseAndExpandedIsNot) {
  EXPECT_TRUE(Layout::contiguous({2, 3, 4}).permuted({2, 0, 1}).is_dense());
  EXPECT_FALSE(Layout::contiguous({3, 1}).expanded({3, 4}).is_dense());
}

TEST(Layout, BoundsFollowNegativeStrides) {
  const Layout flipped{{3, 4}, {-4, 1}, 8};
  EXPECT_EQ(flipped.begin(), 0);
  EXPECT_EQ(flipped.end(), 12);
}

// The reach of a gather has a dim for each lookup, beside those of its result.
TEST(Layout, BoundsNeedNoCountOfElements) {
  const Layout reach{{1 << 30, 1 << 30, 1 << 30}, {0, 0, 2}, 8};
  EXPECT_EQ(reach.begin(), 8);
  EXPECT_EQ(reach.end(), (std::int64_t{1} << 31) + 7);
}

}  // namespace
}  // namespace pumice
