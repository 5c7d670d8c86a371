// Writes dispatches and barriers into a command buffer.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/context.h"
#include "gpu/hazards.h"
#include "gpu/recording.h"
#include "gpu/watchdog.h"

namespace pumice::gpu {

class CommandWriter {
 public:
  CommandWriter(const Context& context, vk::CommandBuffer buffer)
      : context_(context), buffer_(buffer) {}

  void dispatch(const Pipeline& pipeline, const Slice& slice, std::span<const std::uint32_t> push);
  void place(Barrier barrier) const;
  void show_to_host() const;
  void execute(const Recording& recording, std::size_t part);

  const Context& context() const { return context_; }
  vk::CommandBuffer buffer() const { return buffer_; }

 private:
  const Context& context_;
  vk::CommandBuffer buffer_;
  const Pipeline* bound_ = nullptr;
};

// Whether a dispatch must be cut to fit submissions, and the rows that it then becomes.
bool is_too_long(const Context& context, const Dispatch& dispatch);
std::vector<Slice> rows_of(const Context& context, const Dispatch& dispatch);

// An address as push constants.
std::array<std::uint32_t, 2> words_of(std::uint64_t address);

struct Recording::Commands {
  const Context& context;
  Owned<vk::CommandPool> pool;
  Owned<vk::QueryPool> timestamps;  // null unless timed
  std::vector<CommandWriter> parts;
};

}  // namespace pumice::gpu
