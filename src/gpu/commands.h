// Writes dispatches and barriers into a command buffer.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "gpu/context.h"
#include "gpu/hazards.h"
#include "gpu/recording.h"

namespace pumice::gpu {

class CommandWriter {
 public:
  CommandWriter(const Context& context, vk::CommandBuffer buffer)
      : context_(context), buffer_(buffer) {}

  void dispatch(const Pipeline& pipeline, const std::array<std::uint32_t, 3>& grid,
                std::span<const std::uint32_t> push);
  void place(Barrier barrier) const;
  void show_to_host() const;
  void execute(const Recording& recording);

  const Context& context() const { return context_; }
  vk::CommandBuffer buffer() const { return buffer_; }

 private:
  const Context& context_;
  vk::CommandBuffer buffer_;
  const Pipeline* bound_ = nullptr;
};

// An address as push constants.
std::array<std::uint32_t, 2> words_of(std::uint64_t address);

struct Recording::Commands {
  Scoped<vk::CommandPool> pool;
  Scoped<vk::QueryPool> timestamps;  // null unless timed
  CommandWriter writer;
};

}  // namespace pumice::gpu
