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

void CommandWriter::dispatch(const Pipeline& pipeline, const Slice& slice,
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
  const auto [x, y, z] = slice.grid;
  slice.row == 0 ? buffer_.dispatch(x, y, z) : buffer_.dispatchBase(0, slice.row, 0, x, y, z);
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

void CommandWriter::execute(const Recording& recording, std::size_t part) {
  buffer_.executeCommands(recording.commands().parts[part].buffer());
  bound_ = nullptr;
}

bool is_too_long(const Context& context, const Dispatch& dispatch) {
  return dispatch.work > context.traits.submission_work && dispatch.pipeline->is_divisible();
}

std::vector<Slice> rows_of(const Context& context, const Dispatch& dispatch) {
  return cut_into_rows(dispatch.grid, dispatch.work, context.traits.submission_work,
                       context.capabilities.cores);
}

std::array<std::uint32_t, 2> words_of(std::uint64_t address) {
  return std::bit_cast<std::array<std::uint32_t, 2>>(address);
}

}  // namespace pumice::gpu
