#include <gtest/gtest.h>

#include <bitset>
#include <random>
#include <vector>

#include "gpu/hazards.h"

namespace pumice::gpu {
namespace {

class HazardsTest : public testing::Test {
 protected:
  using Spans = std::vector<Span>;

  Span bytes(std::uint64_t begin, std::uint64_t end) { return {&buffer_, begin, end - begin}; }

  Barrier launch(const Spans& reads, const Spans& writes) {
    return hazards.admit(Stage::Compute, reads, writes);
  }

  Barrier copy(const Spans& reads, const Spans& writes) {
    return hazards.admit(Stage::Transfer, reads, writes);
  }

  Hazards hazards;

 private:
  Buffer buffer_{.address = 4096};
};

TEST_F(HazardsTest, SharedReadsAndAdjacentWritesOverlap) {
  EXPECT_EQ(launch({bytes(0, 16)}, {bytes(16, 32)}), Barrier::None);
  EXPECT_EQ(launch({bytes(0, 16)}, {bytes(32, 48)}), Barrier::None);
  EXPECT_EQ(launch({bytes(20, 20)}, {bytes(9, 9)}), Barrier::None);
}

TEST_F(HazardsTest, EachKindOfConflictWaits) {
  launch({}, {bytes(0, 16)});
  EXPECT_EQ(launch({bytes(12, 20)}, {}), Barrier::Compute) << "read after write";
  EXPECT_EQ(launch({}, {bytes(16, 32)}), Barrier::Compute) << "write after read";
  EXPECT_EQ(launch({}, {bytes(0, 64)}), Barrier::Compute) << "write after write";
}

TEST_F(HazardsTest, BytesOfOneWordConflict) {
  launch({}, {bytes(0, 1)});
  EXPECT_EQ(launch({}, {bytes(3, 4)}), Barrier::Compute);
}

TEST_F(HazardsTest, ACopyWaitsForWritesBeforeAComputeBarrier) {
  launch({}, {bytes(0, 16), bytes(16, 32)});
  launch({bytes(16, 32)}, {});
  EXPECT_EQ(copy({bytes(0, 16)}, {}), Barrier::All);
  EXPECT_EQ(copy({}, {bytes(16, 32)}), Barrier::None);
  EXPECT_EQ(copy({bytes(16, 32)}, {}), Barrier::All);
}

TEST_F(HazardsTest, FinishedWorkConflictsWithNothing) {
  launch({}, {bytes(0, 16)});
  hazards.clear();
  EXPECT_EQ(copy({bytes(0, 16)}, {}), Barrier::None);
}

TEST_F(HazardsTest, WithoutOverlapEverythingWaits) {
  hazards = Hazards(false);
  launch({}, {bytes(0, 16)});
  EXPECT_EQ(launch({}, {bytes(64, 80)}), Barrier::All);
}

TEST_F(HazardsTest, AgreesWithAMapOfEveryWord) {
  using Map = std::bitset<512>;
  std::minstd_rand random(1);
  const auto draw = [&](Map& map) {
    const std::uint64_t begin = random() % 496;
    const std::uint64_t end = begin + 1 + random() % 16;
    for (std::uint64_t word = begin; word < end; ++word) map.set(word);
    return bytes(4 * begin, 4 * end);
  };
  Map read;
  Map written;
  for (int i = 0; i < 20000; ++i) {
    Map reads;
    Map writes;
    const Barrier barrier = launch({draw(reads), draw(reads), draw(reads)}, {draw(writes)});
    const bool conflict = ((written & (reads | writes)) | (read & writes)).any();
    ASSERT_EQ(barrier != Barrier::None, conflict) << "launch " << i;
    read = conflict ? reads : read | reads;
    written = conflict ? writes : written | writes;
  }
}

}  // namespace
}  // namespace pumice::gpu
