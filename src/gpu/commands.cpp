#include "gpu/commands.h"

#include <bit>

#include "gpu/images.h"
#include "gpu/pipelines.h"

namespace pumice::gpu {
namespace {

using Access = vk::AccessFlagBits;
using Stages = vk::PipelineStageFlagBits;

constexpr auto kBothStages = Stages::eComputeShader | Stages::eTransfer;
constexpr auto kBothWrites = Access::eShaderWrite | Access::eTransferWrite;

void barrier_between(vk::CommandBuffer buffer, vk::PipelineStageFlags earlier,
                     vk::AccessFlags writes, vk::PipelineStageFlags later,
                     vk::AccessFlags accesses) {
  const vk::MemoryBarrier barrier{.srcAccessMask = writes, .dstAccessMask = accesses};
  buffer.pipelineBarrier(earlier, later, {}, barrier, {}, {});
}

}  // namespace

void CommandWriter::dispatch(const Pipeline& pipeline, const std::array<std::uint32_t, 3>& grid,
                             std::span<const std::uint32_t> push) {
  if (bound_ == nullptr && context_.images != nullptr) {
    buffer_.bindDescriptorSets(vk::PipelineBindPoint::eCompute, context_.layout, 0,
                               context_.images->handle(), {});
  }
  if (std::exchange(bound_, &pipeline) != &pipeline) {
    buffer_.bindPipeline(vk::PipelineBindPoint::eCompute, pipeline.handle());
  }
  if (!push.empty()) {
    buffer_.pushConstants(context_.layout, vk::ShaderStageFlagBits::eCompute, 0, push.size_bytes(),
                          push.data());
  }
  buffer_.dispatch(grid[0], grid[1], grid[2]);
}

void CommandWriter::place(Barrier barrier) const {
  if (barrier == Barrier::Compute) {
    barrier_between(buffer_, Stages::eComputeShader, Access::eShaderWrite, Stages::eComputeShader,
                    Access::eShaderRead | Access::eShaderWrite);
  } else if (barrier == Barrier::All) {
    barrier_between(buffer_, kBothStages, kBothWrites, kBothStages,
                    kBothWrites | Access::eShaderRead | Access::eTransferRead);
  }
}

void CommandWriter::show_to_host() const {
  barrier_between(buffer_, kBothStages, kBothWrites, Stages::eHost, Access::eHostRead);
}

void CommandWriter::execute(const Recording& recording) {
  buffer_.executeCommands(recording.commands().writer.buffer());
  bound_ = nullptr;
}

std::array<std::uint32_t, 2> words_of(std::uint64_t address) {
  return std::bit_cast<std::array<std::uint32_t, 2>>(address);
}

}  // namespace pumice::gpu
