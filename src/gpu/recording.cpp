#include "gpu/recording.h"

#include <algorithm>

#include "base/error.h"
#include "base/settings.h"
#include "gpu/commands.h"
#include "gpu/device.h"

namespace pumice::gpu {
namespace {

constexpr auto kAfterDispatch = vk::PipelineStageFlagBits::eComputeShader;

vk::CommandPool create_pool(const Context& context) {
  return must(context.device.createCommandPool({.queueFamilyIndex = context.queue_family}),
              "create a command pool");
}

vk::QueryPool create_timestamps(const Context& context, std::uint32_t count) {
  check(context.traits.timestamp_ns > 0, Fault::Unsupported, "this GPU has no timestamps");
  return must(
      context.device.createQueryPool({.queryType = vk::QueryType::eTimestamp, .queryCount = count}),
      "create timestamps");
}

}  // namespace

Recording::Recording(Device& device, std::size_t table_words, std::size_t dispatches, bool timed)
    : table_(device.allocate(4 * std::max<std::size_t>(table_words, 1))),
      hazards_(!is_disabled("overlap")) {
  const Context& context = device.context();
  const auto stamps = static_cast<std::uint32_t>(dispatches + 1);
  Scoped<vk::CommandPool> pool{context.device, create_pool(context)};
  Scoped<vk::QueryPool> timestamps{context.device,
                                   timed ? create_timestamps(context, stamps) : nullptr};
  const vk::CommandBufferAllocateInfo info{.commandPool = pool.handle,
                                           .level = vk::CommandBufferLevel::eSecondary,
                                           .commandBufferCount = 1};
  const vk::CommandBuffer buffer =
      must(context.device.allocateCommandBuffers(info), "create a command buffer").front();
  // NOLINTNEXTLINE(modernize-make-unique): it cannot initialize the members in place
  commands_.reset(new Commands{{context.device, std::exchange(pool.handle, nullptr)},
                               {context.device, std::exchange(timestamps.handle, nullptr)},
                               {context, buffer}});

  const vk::CommandBufferInheritanceInfo nothing;
  must(buffer.begin({.flags = vk::CommandBufferUsageFlagBits::eSimultaneousUse,
                     .pInheritanceInfo = &nothing}),
       "record commands");
  if (!timed) return;
  buffer.resetQueryPool(commands_->timestamps.handle, 0, stamps);
  buffer.writeTimestamp(kAfterDispatch, commands_->timestamps.handle, 0);
}

Recording::~Recording() = default;

void Recording::add(const Dispatch& dispatch) { record(dispatch, dispatch.words); }

void Recording::add(const Dispatch& dispatch, std::size_t table_word) {
  record(dispatch, words_of(table_->address + 4 * table_word));
}

void Recording::record(const Dispatch& dispatch, std::span<const std::uint32_t> push) {
  CommandWriter& writer = commands_->writer;
  const Barrier barrier = hazards_.admit(Stage::Compute, dispatch.reads, dispatch.writes);
  writer.place(barrier);
  writer.dispatch(*dispatch.pipeline, dispatch.grid, push);
  ++size_;
  barriers_ += barrier == Barrier::None ? 0 : 1;
  work_ += dispatch.work;
  if (const vk::QueryPool timestamps = commands_->timestamps.handle) {
    writer.buffer().writeTimestamp(kAfterDispatch, timestamps, size_);
  }
}

void Recording::finish() { must(commands_->writer.buffer().end(), "record commands"); }

std::vector<double> Recording::end_times() const {
  const Context& context = commands_->writer.context();
  const std::vector<std::uint64_t> ticks =
      must(context.device.getQueryPoolResults<std::uint64_t>(
               commands_->timestamps.handle, 0, size_ + 1, 8 * (size_ + 1), 8,
               vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait),
           "read timestamps");
  std::vector<double> times;
  for (const std::uint64_t tick : std::span(ticks).subspan(1)) {
    times.push_back(static_cast<double>(tick - ticks[0]) * context.traits.timestamp_ns / 1000);
  }
  return times;
}

}  // namespace pumice::gpu
