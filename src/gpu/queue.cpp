#include "gpu/queue.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <limits>

#include "base/shape.h"
#include "base/stats.h"
#include "gpu/commands.h"

namespace pumice::gpu {
namespace {

// Waking from a blocking wait adds about 20 us, which stops mattering after this long.
constexpr std::chrono::milliseconds kPollingTime{2};

constexpr std::uint64_t kParameterAlignment = 64;
constexpr std::uint64_t kSlotParameterBytes =
    4 * Batch::kMostWords + kParameterAlignment * Batch::kMostCommands;

// vkCmdUpdateBuffer's limit.
constexpr std::size_t kMostUpdateWords = 16384;

vk::Buffer buffer_of(const Place& place) { return {std::bit_cast<VkBuffer>(place.handle)}; }

// Writes the commands of one batch.
struct Recorder {
  CommandWriter writer;
  const std::uint32_t* words;
  const Memory& parameters;
  std::uint64_t parameter_offset;

  void record(const Command& command) {
    constexpr auto kWhenDone = vk::PipelineStageFlagBits::eBottomOfPipe;
    const vk::QueryPool pool(std::bit_cast<VkQueryPool>(command.queries.pool));
    const std::uint32_t query = command.queries.first;
    writer.place(command.barrier);
    if (pool) {
      writer.buffer().resetQueryPool(pool, query, 2);
      writer.buffer().writeTimestamp(kWhenDone, pool, query);
    }
    std::visit(*this, command.action);
    if (pool) writer.buffer().writeTimestamp(kWhenDone, pool, query + 1);
  }

  void operator()(std::monostate /*nothing*/) const {}

  void operator()(const Launch& launch) {
    const std::span push(std::exchange(words, words + launch.word_count), launch.word_count);
    if (std::cmp_less_equal(push.size(), writer.context().capabilities.push_words)) {
      return writer.dispatch(*launch.pipeline, launch.slice, push);
    }
    std::memcpy(parameters.mapped + parameter_offset, push.data(), push.size_bytes());
    writer.dispatch(*launch.pipeline, launch.slice,
                    words_of(parameters.address + parameter_offset));
    parameter_offset += round_up(push.size_bytes(), kParameterAlignment);
  }

  void operator()(const Copy& copy) const {
    writer.buffer().copyBuffer(buffer_of(copy.from), buffer_of(copy.to),
                               vk::BufferCopy{copy.from.offset, copy.to.offset, copy.size});
  }

  void operator()(const Replay& replay) {
    for (std::size_t done = 0; done < replay.word_count; done += kMostUpdateWords) {
      const std::size_t count = std::min(replay.word_count - done, kMostUpdateWords);
      writer.buffer().updateBuffer(buffer_of(replay.table), replay.table.offset + 4 * done,
                                   4 * count, words + done);
    }
    words += replay.word_count;
    writer.place(Barrier::All);
    writer.execute(*replay.recording, replay.part);
  }
};

}  // namespace

Queue::Queue(Context& context)
    : context_(context),
      parameters_(
          allocate_mapped_memory(context, kMostInFlight * kSlotParameterBytes, Reader::Device)) {
  const vk::Device device = context.device;
  const vk::SemaphoreTypeCreateInfo type{.semaphoreType = vk::SemaphoreType::eTimeline};
  timeline_ = {device, must(device.createSemaphore({.pNext = &type}), "create a semaphore")};
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    Owned pool(device, must(device.createCommandPool({.queueFamilyIndex = context.queue_family}),
                            "create a command pool"));
    const auto buffers =
        must(device.allocateCommandBuffers({.commandPool = *pool, .commandBufferCount = 1}),
             "create a command buffer");
    slots_[i] = {std::move(pool), buffers.front(), i * kSlotParameterBytes};
  }
}

void Queue::submit(Batch& batch) {
  context_.check_not_lost();
  wait_for_room(batch.ticket);
  Slot& slot = slots_[batch.ticket % kMostInFlight];
  record(batch, slot);

  const vk::TimelineSemaphoreSubmitInfo signal{.signalSemaphoreValueCount = 1,
                                               .pSignalSemaphoreValues = &batch.ticket};
  const vk::SubmitInfo info{.pNext = &signal,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &slot.commands,
                            .signalSemaphoreCount = 1,
                            .pSignalSemaphores = &*timeline_};
  {
    const std::scoped_lock lock(context_.queue_mutex);
    context_.must_run(context_.queue.submit(info), "submit work");
  }
  std::ranges::move(batch.kept, std::back_inserter(slot.kept));
  ++stats().submits;
}

void Queue::wait_for_room(Ticket ticket) {
  if (!has_room(ticket)) block_until(ticket - kMostInFlight);
}

void Queue::wait(Ticket ticket) {
  const auto deadline = std::chrono::steady_clock::now() + kPollingTime;
  while (!has_finished(ticket)) {
    // A software device needs the core that polling would take.
    if (context_.traits.software || std::chrono::steady_clock::now() > deadline) {
      return block_until(ticket);
    }
  }
}

bool Queue::has_finished(Ticket ticket) {
  if (ticket <= finished_) return true;
  const auto [result, reached] = context_.device.getSemaphoreCounterValue(*timeline_);
  context_.must_run(result, "poll the GPU");
  // Some drivers tell of a reset only by signalling everything.
  if (reached == std::numeric_limits<Ticket>::max()) {
    context_.must_run(vk::Result::eErrorDeviceLost, "poll the GPU");
  }
  if (reached < ticket) return false;
  finished_ = reached;
  return true;
}

void Queue::record(const Batch& batch, Slot& slot) const {
  must(context_.device.resetCommandPool(*slot.pool), "reset a command buffer");
  must(slot.commands.begin({.flags = vk::CommandBufferUsageFlagBits::eOneTimeSubmit}),
       "record commands");
  Recorder recorder{
      {context_, slot.commands}, batch.words.data(), *parameters_, slot.parameter_offset};
  slot.kept.clear();
  for (const Command& command : batch.commands) {
    recorder.record(command);
    if (const auto* replay = std::get_if<Replay>(&command.action)) {
      slot.kept.push_back(replay->recording);
    }
  }
  recorder.writer.show_to_host();
  must(slot.commands.end(), "record commands");
}

void Queue::wait_at_most(Ticket ticket, std::chrono::nanoseconds time) {
  const vk::SemaphoreWaitInfo info{
      .semaphoreCount = 1, .pSemaphores = &*timeline_, .pValues = &ticket};
  const bool is_endless = time == std::chrono::nanoseconds::max();
  const vk::Result result =
      context_.device.waitSemaphores(info, is_endless ? UINT64_MAX : time.count());
  if (result == vk::Result::eTimeout && !is_endless) return;
  context_.must_run(result, "wait for the GPU");
  has_finished(ticket);  // which sees a reset
}

}  // namespace pumice::gpu
