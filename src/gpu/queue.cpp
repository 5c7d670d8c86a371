#include "gpu/queue.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <limits>

#include "base/shape.h"
#include "base/stats.h"
#include "gpu/pipelines.h"

namespace pumice::gpu {
namespace {

using Access = vk::AccessFlagBits;
using Stages = vk::PipelineStageFlagBits;

// Waking from a blocking wait adds about 20 us, which stops mattering after this long.
constexpr std::chrono::milliseconds kPollingTime{2};

constexpr std::uint64_t kParameterAlignment = 64;
constexpr std::uint64_t kSlotParameterBytes =
    4 * Batch::kMostWords + kParameterAlignment * Batch::kMostCommands;

// Writes one batch into a command buffer.
class Recorder {
 public:
  Recorder(const Context& context, vk::CommandBuffer commands, const std::uint32_t* words,
           const Memory& parameters, std::uint64_t parameter_offset)
      : context_(context),
        commands_(commands),
        words_(words),
        parameters_(parameters),
        parameter_offset_(parameter_offset) {}

  void operator()(const Launch& launch) {
    if (std::exchange(bound_, launch.pipeline) != launch.pipeline) {
      commands_.bindPipeline(vk::PipelineBindPoint::eCompute, launch.pipeline->handle());
    }
    const std::uint32_t bytes = 4 * launch.word_count;
    if (std::cmp_greater(launch.word_count, context_.capabilities.push_words)) {
      std::memcpy(parameters_.mapped + parameter_offset_, words_, bytes);
      const std::uint64_t address = parameters_.address + parameter_offset_;
      push(&address, sizeof address);
      parameter_offset_ += round_up(bytes, kParameterAlignment);
    } else if (bytes > 0) {
      push(words_, bytes);
    }
    words_ += launch.word_count;
    commands_.dispatch(launch.grid[0], launch.grid[1], launch.grid[2]);
  }

  void operator()(const Copy& copy) const {
    commands_.copyBuffer(vk::Buffer(std::bit_cast<VkBuffer>(copy.from.handle)),
                         vk::Buffer(std::bit_cast<VkBuffer>(copy.to.handle)),
                         vk::BufferCopy{copy.from.offset, copy.to.offset, copy.size});
  }

  void place(Barrier barrier) const {
    if (barrier == Barrier::Compute) {
      place(Stages::eComputeShader, Access::eShaderWrite, Stages::eComputeShader,
            Access::eShaderRead | Access::eShaderWrite);
    } else if (barrier == Barrier::All) {
      place(kBothStages, kBothWrites, kBothStages,
            kBothWrites | Access::eShaderRead | Access::eTransferRead);
    }
  }

  void show_to_host() const { place(kBothStages, kBothWrites, Stages::eHost, Access::eHostRead); }

 private:
  static constexpr auto kBothStages = Stages::eComputeShader | Stages::eTransfer;
  static constexpr auto kBothWrites = Access::eShaderWrite | Access::eTransferWrite;

  void push(const void* data, std::uint32_t bytes) const {
    commands_.pushConstants(context_.layout, vk::ShaderStageFlagBits::eCompute, 0, bytes, data);
  }

  void place(vk::PipelineStageFlags earlier, vk::AccessFlags writes, vk::PipelineStageFlags later,
             vk::AccessFlags accesses) const {
    const vk::MemoryBarrier barrier{.srcAccessMask = writes, .dstAccessMask = accesses};
    commands_.pipelineBarrier(earlier, later, {}, barrier, {}, {});
  }

  const Context& context_;
  vk::CommandBuffer commands_;
  const std::uint32_t* words_;
  const Memory& parameters_;
  std::uint64_t parameter_offset_;
  const Pipeline* bound_ = nullptr;
};

}  // namespace

Queue::Queue(Context& context)
    : context_(context),
      parameters_(
          allocate_mapped_memory(context, kMostInFlight * kSlotParameterBytes, Reader::Device)) {
  const vk::Device device = context.device;
  const vk::SemaphoreTypeCreateInfo type{.semaphoreType = vk::SemaphoreType::eTimeline};
  timeline_ = must(device.createSemaphore({.pNext = &type}), "create a semaphore");
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const vk::CommandPool pool =
        must(device.createCommandPool({.queueFamilyIndex = context.queue_family}),
             "create a command pool");
    const auto buffers =
        must(device.allocateCommandBuffers({.commandPool = pool, .commandBufferCount = 1}),
             "create a command buffer");
    slots_[i] = {pool, buffers.front(), i * kSlotParameterBytes};
  }
}

void Queue::submit(const Batch& batch) {
  wait_for_room(batch.ticket);
  const Slot& slot = slots_[batch.ticket % kMostInFlight];
  record(batch, slot);

  const vk::TimelineSemaphoreSubmitInfo signal{.signalSemaphoreValueCount = 1,
                                               .pSignalSemaphoreValues = &batch.ticket};
  const vk::SubmitInfo info{.pNext = &signal,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &slot.commands,
                            .signalSemaphoreCount = 1,
                            .pSignalSemaphores = &timeline_};
  const std::scoped_lock lock(context_.queue_mutex);
  must(context_.queue.submit(info), "submit work");
  ++stats().submits;
}

void Queue::wait_for_room(Ticket ticket) {
  if (ticket > kMostInFlight && !has_finished(ticket - kMostInFlight)) {
    block_until(ticket - kMostInFlight);
  }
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
  const Ticket reached = must(context_.device.getSemaphoreCounterValue(timeline_), "poll the GPU");
  if (reached < ticket) return false;
  finished_ = reached;
  return true;
}

void Queue::record(const Batch& batch, const Slot& slot) const {
  must(context_.device.resetCommandPool(slot.pool), "reset a command buffer");
  must(slot.commands.begin({.flags = vk::CommandBufferUsageFlagBits::eOneTimeSubmit}),
       "record commands");
  Recorder recorder(context_, slot.commands, batch.words.data(), *parameters_,
                    slot.parameter_offset);
  for (const Command& command : batch.commands) {
    recorder.place(command.barrier);
    std::visit(recorder, command.action);
  }
  recorder.show_to_host();
  must(slot.commands.end(), "record commands");
}

void Queue::block_until(Ticket ticket) {
  const vk::SemaphoreWaitInfo info{
      .semaphoreCount = 1, .pSemaphores = &timeline_, .pValues = &ticket};
  must(context_.device.waitSemaphores(info, std::numeric_limits<std::uint64_t>::max()),
       "wait for the GPU");
  finished_ = ticket;
}

}  // namespace pumice::gpu
