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
  commands_ = std::make_unique<Commands>(context, Owned(context.device, create_pool(context)));
  begin_part();
  if (!timed) return;
  commands_->timestamps = {context.device, create_timestamps(context, stamps)};
  const vk::CommandBuffer buffer = commands_->parts.back().buffer();
  buffer.resetQueryPool(*commands_->timestamps, 0, stamps);
  buffer.writeTimestamp(kAfterDispatch, *commands_->timestamps, 0);
}

Recording::~Recording() = default;

void Recording::add(const Dispatch& dispatch) { record(dispatch, dispatch.words); }

void Recording::add(const Dispatch& dispatch, std::size_t table_word) {
  record(dispatch, words_of(table_->address + 4 * table_word));
}

void Recording::record(const Dispatch& dispatch, std::span<const std::uint32_t> push) {
  const Context& context = commands_->context;
  const Barrier barrier = hazards_.admit(Stage::Compute, dispatch.reads, dispatch.writes);
  commands_->parts.back().place(barrier);
  const std::vector slices = is_too_long(context, dispatch) ? rows_of(context, dispatch)
                                                            : std::vector{Slice{dispatch.grid}};
  const std::uint64_t work = dispatch.work / slices.size();
  for (const Slice& slice : slices) {
    if (work_.back() > 0 && work_.back() + work > context.traits.submission_work) {
      finish();
      begin_part();
    }
    commands_->parts.back().dispatch(*dispatch.pipeline, slice, push);
    work_.back() += work;
  }
  ++size_;
  barriers_ += barrier == Barrier::None ? 0 : 1;
  if (const vk::QueryPool timestamps = *commands_->timestamps) {
    commands_->parts.back().buffer().writeTimestamp(kAfterDispatch, timestamps, size_);
  }
}

void Recording::begin_part() {
  const Context& context = commands_->context;
  const vk::CommandBufferAllocateInfo info{.commandPool = *commands_->pool,
                                           .level = vk::CommandBufferLevel::eSecondary,
                                           .commandBufferCount = 1};
  const vk::CommandBuffer buffer =
      must(context.device.allocateCommandBuffers(info), "create a command buffer").front();
  const vk::CommandBufferInheritanceInfo nothing;
  must(buffer.begin({.flags = vk::CommandBufferUsageFlagBits::eSimultaneousUse,
                     .pInheritanceInfo = &nothing}),
       "record commands");
  commands_->parts.emplace_back(context, buffer);
  work_.push_back(0);
}

void Recording::finish() { must(commands_->parts.back().buffer().end(), "record commands"); }

std::vector<double> Recording::end_times() const {
  const Context& context = commands_->context;
  const auto [result, ticks] = context.device.getQueryPoolResults<std::uint64_t>(
      *commands_->timestamps, 0, size_ + 1, 8 * (size_ + 1), 8,
      vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait);
  context.must_run(result, "read timestamps");
  std::vector<double> times;
  for (const std::uint64_t tick : std::span(ticks).subspan(1)) {
    times.push_back(static_cast<double>(tick - ticks[0]) * context.traits.timestamp_ns / 1000);
  }
  return times;
}

}  // namespace pumice::gpu
