#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <map>
#include <random>

#include "base/error.h"
#include "gpu/allocator.h"

namespace pumice::gpu {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Property;
using testing::Throws;
using testing::ThrowsMessage;

constexpr std::uint64_t kMiB = 1 << 20;

// A made-up GPU that holds 4 GiB, and at most 3 GiB in one segment.
class AllocatorTest : public testing::Test {
 protected:
  static constexpr std::uint64_t kCapacity = 4096 * kMiB;

  struct CountedMemory : Memory {
    std::uint64_t* held = nullptr;
    ~CountedMemory() override { *held -= size; }
  };

  std::unique_ptr<Memory> allocate_segment(std::uint64_t bytes) {
    if (held + bytes > kCapacity) return nullptr;
    auto memory = std::make_unique<CountedMemory>();
    memory->held = &held;
    memory->size = bytes;
    memory->address = next_address;
    next_address += bytes;
    held += bytes;
    return memory;
  }

  std::uint64_t held = 0;
  std::uint64_t held_at_last_wait = 0;
  std::uint64_t next_address = kMiB;
  Allocator allocator{{.allocate = [this](std::uint64_t bytes) { return allocate_segment(bytes); },
                       .wait_for_gpu = [this] { held_at_last_wait = held; },
                       .capacity = kCapacity,
                       .largest_segment = 3072 * kMiB}};
};

TEST_F(AllocatorTest, ReusesReleasedMemoryWithoutWaiting) {
  const std::uint64_t address = allocator.allocate(1000)->address;
  EXPECT_EQ(allocator.allocate(900)->address, address);
  EXPECT_EQ(allocator.stats().driver_allocations, 1);
  EXPECT_EQ(held_at_last_wait, 0);
}

TEST_F(AllocatorTest, CountsLiveAndPeakBytes) {
  const BufferPtr kept = allocator.allocate(300);
  allocator.allocate(1024);
  EXPECT_EQ(kept->size, 300);
  EXPECT_EQ(allocator.stats().allocated, 512);
  EXPECT_EQ(allocator.stats().peak_allocated, 1536);
  EXPECT_EQ(allocator.stats().reserved, held);
  allocator.reset_peaks();
  EXPECT_EQ(allocator.stats().peak_allocated, 512);
}

TEST_F(AllocatorTest, WaitsBeforeGivingBackOnlyTheEmptySegments) {
  const BufferPtr kept = allocator.allocate(64 * kMiB);
  allocator.allocate(128 * kMiB);
  allocator.empty_cache();
  EXPECT_EQ(held_at_last_wait, 192 * kMiB);
  EXPECT_EQ(held, 64 * kMiB);
}

TEST_F(AllocatorTest, RandomBuffersNeverOverlapAndMergeAgain) {
  std::minstd_rand random(1);
  std::map<std::uint64_t, BufferPtr> live;
  for (int i = 0; i < 20000; ++i) {
    if (live.size() > random() % 200) live.erase(std::next(live.begin(), random() % live.size()));
    const std::uint64_t most = std::uint64_t{1} << (random() % 26);
    BufferPtr buffer = allocator.allocate(random() % most);
    const std::uint64_t begin = buffer->address;
    const std::uint64_t end = begin + buffer->size;
    const Memory& segment = Allocator::memory_of(*buffer);
    ASSERT_EQ(begin % kBufferAlignment, 0);
    ASSERT_TRUE(segment.address <= begin && end <= segment.address + segment.size);

    const auto [at, fresh] = live.emplace(begin, std::move(buffer));
    ASSERT_TRUE(fresh);
    ASSERT_TRUE(std::next(at) == live.end() || end <= std::next(at)->first);
    ASSERT_TRUE(at == live.begin() || std::prev(at)->first + std::prev(at)->second->size <= begin);
  }
  live.clear();
  allocator.empty_cache();
  EXPECT_EQ(held, 0);
}

TEST_F(AllocatorTest, AGrowingTensorLeavesLittleBehind) {
  BufferPtr tensor;
  for (std::uint64_t bytes = 1000; bytes < 400 * kMiB; bytes += 100'000) {
    tensor = allocator.allocate(bytes);
  }
  const MemoryStats stats = allocator.stats();
  EXPECT_LT(stats.peak_reserved, 2 * stats.peak_allocated);
  EXPECT_LT(stats.driver_allocations, 250);
}

TEST_F(AllocatorTest, ALoopStopsAskingTheDriver) {
  const auto step = [&] {
    for (const std::uint64_t mebibytes : {100, 300, 20, 700}) {
      const BufferPtr input = allocator.allocate(mebibytes * kMiB);
      const BufferPtr output = allocator.allocate(mebibytes * kMiB / 2);
    }
  };
  for (int i = 0; i < 3; ++i) step();
  const std::uint64_t settled = allocator.stats().driver_allocations;
  step();
  EXPECT_EQ(allocator.stats().driver_allocations, settled);
}

TEST_F(AllocatorTest, EmptiesTheCacheToUseTheLastByte) {
  const BufferPtr kept = allocator.allocate(3072 * kMiB);
  allocator.allocate(100 * kMiB);
  EXPECT_NE(allocator.allocate(1024 * kMiB), nullptr);
}

TEST_F(AllocatorTest, ReportsRunningOutAndGoesOn) {
  const BufferPtr kept = allocator.allocate(3072 * kMiB);
  const auto too_much = [&] { allocator.allocate(2048 * kMiB); };
  EXPECT_THAT(too_much, Throws<Error>(Property(&Error::fault, Fault::OutOfMemory)));
  EXPECT_THAT(too_much, ThrowsMessage<Error>(
                            AllOf(HasSubstr("allocate 2.00 GiB"), HasSubstr("3.00 GiB in use"))));
  EXPECT_NE(allocator.allocate(512 * kMiB), nullptr);
}

TEST_F(AllocatorTest, RefusesImpossibleSizesAndKeepsTheCache) {
  allocator.allocate(1);
  EXPECT_THROW(allocator.allocate(std::numeric_limits<std::uint64_t>::max()), Error);
  EXPECT_THAT([&] { allocator.allocate(3073 * kMiB); },
              ThrowsMessage<Error>(HasSubstr("at most 3.00 GiB")));
  EXPECT_GT(held, 0);
}

}  // namespace
}  // namespace pumice::gpu
