#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "base/settings.h"
#include "base/stats.h"
#include "gpu/device.h"
#include "gpu/fast_paths.h"

namespace pumice::gpu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Words = std::vector<std::uint32_t>;

constexpr std::string_view kPrelude = R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
)";

// to = 3 * from + addend, whose result depends on the order of its steps.
constexpr std::string_view kStep = R"(
layout(push_constant) uniform Push { Words to; Words from; uint addend; };
void main() { to.at[0] = 3 * from.at[0] + addend; })";

// Its parameters are an address, a count, and that many words to sum.
constexpr std::string_view kSumOfParameters = R"(
layout(push_constant) uniform Push { Words parameters; };
void main() {
  uint sum = 0;
  for (uint i = 0; i < parameters.at[2]; ++i) sum += parameters.at[3 + i];
  Words(uvec2(parameters.at[0], parameters.at[1])).at[0] = sum;
})";

constexpr std::string_view kRaiseFault = R"(
layout(push_constant) uniform Push { Words fault; };
void main() { fault.at[0] = 1; fault.at[1] = 4; fault.at[2] = uint(-7); fault.at[3] = ~0u; })";

Device& device() { return Device::get(0); }
Stream& stream() { return device().stream(); }

const Pipeline& pipeline(std::string_view body) {
  return device().pipeline((Hasher() << body).digest(), [&] {
    return ShaderSource{"test", fmt::format("{}{}", kPrelude, body)};
  });
}

Words words_of(std::initializer_list<std::uint64_t> addresses) {
  Words words;
  for (const std::uint64_t address : addresses) {
    words.push_back(address);
    words.push_back(address >> 32);
  }
  return words;
}

Span word(const BufferPtr& buffer, std::uint64_t i = 0) { return {buffer.get(), 4 * i, 4}; }

void write(const Span& to, std::uint32_t value) { stream().upload(to, &value); }

std::uint32_t read(const Span& from) {
  std::uint32_t value = 0;
  stream().download(&value, from);
  return value;
}

void step(const Span& to, const Span& from, std::uint32_t addend, std::uint64_t work = 8) {
  Words words = words_of({to.address(), from.address()});
  words.push_back(addend);
  stream().launch({&pipeline(kStep), {1, 1, 1}, words, {&from, 1}, {&to, 1}, work});
}

// Each step reads a buffer that is released at once, so its memory is soon written again.
void expect_chain_runs_in_order(std::uint32_t steps, std::uint64_t work) {
  BufferPtr value = device().allocate(4);
  std::uint32_t expected = steps;
  write(word(value), expected);
  for (std::uint32_t i = 0; i < steps; ++i) {
    BufferPtr next = device().allocate(4);
    step(word(next), word(value), i, work);
    value = std::move(next);
    expected = 3 * expected + i;
  }
  EXPECT_EQ(read(word(value)), expected);
}

std::vector<std::uint8_t> random_bytes(std::size_t count) {
  std::minstd_rand random(count);
  std::vector<std::uint8_t> bytes(count);
  std::ranges::generate(bytes, [&] { return random() >> 8; });
  return bytes;
}

TEST(Stream, RoundTripsAtAnySizeAndOffsetAndKeepsTheNeighbours) {
  for (const std::uint64_t size : {1, 3, 4, 255, 4097, (2 << 20) + 1, (31 << 20) + 5}) {
    for (const std::uint64_t offset : {0, 1, 4}) {
      auto expected = random_bytes(offset + size + 9);
      const BufferPtr buffer = device().allocate(expected.size());
      const Span whole{buffer.get(), 0, expected.size()};
      const Span inner{buffer.get(), offset, size};
      const auto bytes = random_bytes(size);
      stream().upload(whole, expected.data());
      stream().upload(inner, bytes.data());
      std::ranges::copy(bytes, expected.begin() + offset);

      std::vector<std::uint8_t> got(size);
      stream().download(got.data(), inner);
      EXPECT_TRUE(got == bytes) << size << " bytes at " << offset;
      got.resize(whole.size);
      stream().download(got.data(), whole);
      EXPECT_TRUE(got == expected) << size << " bytes at " << offset;
    }
  }
}

TEST(Stream, ManySmallUploadsWrapAroundTheRing) {
  constexpr std::uint64_t kPiece = 50'001;
  const auto bytes = random_bytes(400 * kPiece);
  const BufferPtr buffer = device().allocate(bytes.size());
  for (std::uint64_t at = 0; at < bytes.size(); at += kPiece) {
    stream().upload({buffer.get(), at, kPiece}, &bytes[at]);
  }
  std::vector<std::uint8_t> got(bytes.size());
  stream().download(got.data(), {buffer.get(), 0, got.size()});
  EXPECT_TRUE(got == bytes);
}

TEST(Stream, SkipsStagingWhereMemoryIsUnified) {
  const bool is_unified = std::ranges::contains(fast_paths_of(device()), "unified_memory");
  if (devices()[0].software) {
    EXPECT_EQ(is_unified, !is_disabled("unified_memory") && !is_disabled("optional"));
  }
  const BufferPtr buffer = device().allocate(4);
  stream().synchronize();
  const std::uint64_t submits = stats().submits;
  write(word(buffer), 9);
  stream().synchronize();
  EXPECT_EQ(stats().submits == submits, is_unified);
  EXPECT_EQ(read(word(buffer)), 9);
  if (devices()[0].software) {
    EXPECT_EQ(stats().submits - submits, is_unified ? 0 : 2);
  }
}

TEST(Stream, AnUploadComesAfterQueuedWorkOnItsMemory) {
  for (const std::uint64_t words : {1, 2 << 20}) {
    const BufferPtr buffer = device().allocate(4 * words);
    const BufferPtr result = device().allocate(4);
    const Words later(words, 100);
    write(word(buffer), 1);
    const Stream::Hold hold(stream());
    step(word(result), word(buffer), 0);
    step(word(buffer), word(result), 0);
    stream().upload({buffer.get(), 0, buffer->size}, later.data());
    EXPECT_EQ(read(word(result)), 3);
    EXPECT_EQ(read(word(buffer)), 100);
  }
}

TEST(Stream, RefusesACopyPastTheBuffer) {
  const BufferPtr buffer = device().allocate(6);
  EXPECT_THAT([&] { write(word(buffer, 1), 0); }, ThrowsMessage<Error>(HasSubstr("of 6 bytes")));
  EXPECT_THAT([&] { read(word(buffer, 1)); }, ThrowsMessage<Error>(HasSubstr("of 6 bytes")));
}

TEST(Stream, RefusesAGridPastTheLimit) {
  const auto launch = [] { stream().launch({&pipeline(kStep), {~0U, ~0U, ~0U}}); };
  EXPECT_THAT(launch, ThrowsMessage<Error>(HasSubstr("workgroups")));
}

TEST(Stream, RunsALongChainInOrder) { expect_chain_runs_in_order(5000, 8); }

TEST(Stream, RunsAChainOfLargeWorkInOrder) { expect_chain_runs_in_order(100, 1 << 30); }

TEST(Stream, ServesThreadsAtOnce) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (std::uint32_t steps = 1; steps < 40; ++steps) expect_chain_runs_in_order(steps, 8);
      device().empty_cache();
    });
  }
}

TEST(Stream, PlacesBarriersOnlyBetweenDependentLaunches) {
  if (is_disabled("overlap")) GTEST_SKIP();
  const BufferPtr buffer = device().allocate(64);
  stream().synchronize();
  const std::uint64_t barriers = stats().barriers;
  const std::uint64_t dispatches = stats().dispatches;
  for (int i = 1; i <= 8; ++i) step(word(buffer, i), word(buffer), 0);
  step(word(buffer, 9), word(buffer, 1), 0);
  stream().synchronize();
  EXPECT_EQ(stats().barriers - barriers, 1);
  EXPECT_EQ(stats().dispatches - dispatches, 9);
}

TEST(Stream, SubmitsWithNoFurtherCall) {
  const BufferPtr buffer = device().allocate(4);
  // The second round finds the worker asleep.
  for (int round = 0; round < 2; ++round) {
    stream().synchronize();
    const std::uint64_t submits = stats().submits;
    step(word(buffer), word(buffer), 0);
    for (int naps = 0; naps < 1000 && stats().submits == submits; ++naps) {
      std::this_thread::sleep_for(std::chrono::milliseconds(30));
    }
    EXPECT_GT(stats().submits, submits);
  }
}

TEST(Stream, StampsWhatItWrites) {
  const BufferPtr from = device().allocate(4);
  const BufferPtr to = device().allocate(4);
  write(word(from), 1);
  const std::uint64_t uploaded = from->stamp;
  EXPECT_GT(uploaded, 0);
  step(word(to), word(from), 0);
  EXPECT_EQ(read(word(from)), 1);
  EXPECT_GT(to->stamp, uploaded);
  EXPECT_EQ(from->stamp, uploaded);
}

TEST(Stream, PassesLongParametersThroughMemory) {
  constexpr std::uint32_t kLaunches = 1000;  // enough to reuse the parameter memory
  const BufferPtr sums = device().allocate(4 * kLaunches);
  Words expected;
  for (std::uint32_t i = 0; i < kLaunches; ++i) {
    const Span sum = word(sums, i);
    const std::uint32_t count = device().capabilities().push_words - 2 + i;
    Words words = words_of({sum.address()});
    words.push_back(count);
    words.resize(3 + count, i);
    stream().launch({&pipeline(kSumOfParameters), {1, 1, 1}, words, {}, {&sum, 1}, 8});
    expected.push_back(count * i);
  }
  Words got(kLaunches);
  stream().download(got.data(), {sums.get(), 0, sums->size});
  EXPECT_EQ(got, expected);
}

TEST(Stream, ReportsAnIndexFaultOnceAndGoesOn) {
  const auto raise = [] {
    stream().launch({&pipeline(kRaiseFault), {1, 1, 1}, words_of({stream().fault_address()})});
  };
  const auto reports =
      ThrowsMessage<Error>(testing::StrEq("index -7 is out of range for a dim of size 4"));
  const BufferPtr buffer = device().allocate(4);
  write(word(buffer), 5);
  raise();
  EXPECT_THAT([] { stream().synchronize(); }, reports);
  stream().synchronize();
  raise();
  device().empty_cache();
  EXPECT_THAT([&] { read(word(buffer)); }, reports);
  EXPECT_EQ(read(word(buffer)), 5);
}

TEST(Device, HoldsABufferPastFourGibibytes) {
  constexpr std::uint64_t kWords = (std::uint64_t{1} << 30) + 1000;
  if (devices()[0].software || devices()[0].memory_bytes < 8 * kWords || is_disabled("optional")) {
    GTEST_SKIP();
  }
  const BufferPtr buffer = device().allocate(4 * kWords);
  write(word(buffer, kWords - 1), 5);
  step(word(buffer, 999), word(buffer, kWords - 1), 1);
  step(word(buffer, kWords - 2), word(buffer, 999), 1);
  EXPECT_EQ(read(word(buffer, kWords - 1)), 5);
  EXPECT_EQ(read(word(buffer, kWords - 2)), 49);
}

TEST(Device, WorksAfterRunningOutOfMemory) {
  EXPECT_THAT([] { device().allocate(devices()[0].memory_bytes + 1); },
              ThrowsMessage<Error>(HasSubstr("out of memory")));
  expect_chain_runs_in_order(3, 8);
}

TEST(Device, RefusesABadIndex) {
  EXPECT_THAT([] { Device::get(99); }, ThrowsMessage<Error>(HasSubstr("no Vulkan device 99")));
  EXPECT_THROW(Device::get(-1), Error);
}

TEST(Device, BuildsAPipelineOnceAndAgainAfterAFailure) {
  constexpr std::uint64_t kKey = 1;
  const auto source = [](std::string_view body) {
    return [=] { return ShaderSource{"test", fmt::format("{}{}", kPrelude, body)}; };
  };
  EXPECT_THROW(device().pipeline(kKey, source("void main() { oops; }")), Error);
  const Pipeline& built = device().pipeline(kKey, source(kStep));
  EXPECT_EQ(&device().pipeline(kKey, source("not compiled")), &built);
}

TEST(Stream, AMailboxHoldsWhatWasThereWhenItWasPosted) {
  const BufferPtr buffer = device().allocate(4);
  Stream::Mailbox mailbox(stream(), 4);
  write(word(buffer), 7);
  mailbox.post(word(buffer));
  step(word(buffer), word(buffer), 0);
  EXPECT_EQ(read(word(buffer)), 21U);
  EXPECT_EQ(mailbox.collect()[0], std::byte{7});
}

TEST(Device, RefusesAForkedChild) {
  Stream& inherited = stream();
  const auto use_in_child = [&] {
    try {
      inherited.synchronize();
    } catch (const Error& error) {
      fmt::print(stderr, "{}", error.what());
      _exit(3);
    }
  };
  EXPECT_EXIT(use_in_child(), testing::ExitedWithCode(3), "spawn");
}

TEST(Device, ExitsCleanlyWithWorkInFlight) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_busy = [] {
    const BufferPtr buffer = device().allocate(4);
    for (int i = 0; i < 1000; ++i) step(word(buffer), word(buffer), 0, 1 << 26);
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_busy(), testing::ExitedWithCode(0), "");
}

TEST(Device, ExitsCleanlyWhileOtherThreadsCompileAndWait) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  static std::atomic<int> rounds = 0;
  const auto repeat = [](void (*work)()) {
    std::thread([work] {
      try {
        for (;;) work();
      } catch (const Error& error) {
        if (error.fault() != Fault::Device) throw;
      }
    }).detach();
  };
  const auto exit_among_threads = [&] {
    repeat([] { expect_chain_runs_in_order(20, 1 << 26); });
    repeat([] {
      const std::string body = fmt::format("{} // {}", kStep, ++rounds);
      const BufferPtr buffer = device().allocate(4);
      const Words words = words_of({buffer->address, buffer->address, 0});
      stream().launch({&pipeline(body), {1, 1, 1}, words});
    });
    while (rounds < 5) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::exit(0);
  };
  EXPECT_EXIT(exit_among_threads(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace pumice::gpu
