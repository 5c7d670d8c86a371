#include "gpu/timer.h"

#include <array>
#include <bit>

#include "base/error.h"

namespace pumice::gpu {
namespace {

constexpr std::uint32_t kPoolQueries = 1024;

}  // namespace

void Timer::reserve(std::size_t commands) {
  while (free_.size() < commands) {
    check(context_.traits.timestamp_ns > 0, Fault::Unsupported, "this GPU has no timestamps");
    const VkQueryPool pool =
        must(context_.device.createQueryPool(
                 {.queryType = vk::QueryType::eTimestamp, .queryCount = kPoolQueries}),
             "create timestamps");
    pools_.emplace_back(context_.device, vk::QueryPool(pool));
    for (std::uint32_t first = 0; first < kPoolQueries; first += 2) {
      free_.push_back({std::bit_cast<std::uint64_t>(pool), first});
    }
  }
}

Queries Timer::time(Ticket ticket, std::shared_ptr<Mark> mark) {
  pending_.push_back({ticket, free_.back(), std::move(mark)});
  free_.pop_back();
  return pending_.back().queries;
}

void Timer::count(Ticket ticket, std::shared_ptr<Mark> mark) {
  pending_.push_back({ticket, {}, std::move(mark)});
}

void Timer::read(Ticket finished) {
  const double tick_us = context_.traits.timestamp_ns / 1000.0;
  for (; !pending_.empty() && pending_.front().ticket <= finished; pending_.pop_front()) {
    const auto& [ticket, queries, mark] = pending_.front();
    std::array<std::uint64_t, 2> ticks{};
    if (queries.pool != 0) {
      const vk::Result result = context_.device.getQueryPoolResults(
          vk::QueryPool(std::bit_cast<VkQueryPool>(queries.pool)), queries.first, 2, sizeof ticks,
          ticks.data(), 8, vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait);
      context_.must_run(result, "read timestamps");
      free_.push_back(queries);
    }
    if (mark) {
      mark->clock_us = static_cast<double>(ticks[1]) * tick_us;
      mark->busy_us = busy_us_;
    } else {
      busy_us_ += static_cast<double>(ticks[1] - ticks[0]) * tick_us;
    }
  }
}

}  // namespace pumice::gpu
