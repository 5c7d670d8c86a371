// Records batches into command buffers, submits them, and tells when they have finished.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <memory>

#include "gpu/batch.h"
#include "gpu/context.h"
#include "gpu/memory.h"

namespace pumice::gpu {

class Queue {
 public:
  explicit Queue(Context& context);

  // One thread at a time, in the order of tickets. If it throws, the batch is as it was, and may be
  // tried again.
  void submit(Batch& batch);

  // The rest is for any thread.

  // Whether submitting this ticket would not have to wait.
  bool has_room(Ticket ticket) {
    return ticket <= kMostInFlight || has_finished(ticket - kMostInFlight);
  }
  void wait_for_room(Ticket ticket);
  // For a submitted ticket. Afterwards the host sees what the batch wrote.
  void wait(Ticket ticket);
  void wait_at_most(Ticket ticket, std::chrono::nanoseconds time);
  bool has_finished(Ticket ticket);

 private:
  // Some drivers cancel work that stays queued for 20 s.
  static constexpr Ticket kMostInFlight = 8;

  // What a batch holds on to until it finishes. Tickets take the slots in turn.
  struct Slot {
    Owned<vk::CommandPool> pool;
    vk::CommandBuffer commands;
    std::uint64_t parameter_offset;
    std::vector<std::shared_ptr<const void>> kept{};
  };

  void record(const Batch& batch, Slot& slot) const;
  void block_until(Ticket ticket) { wait_at_most(ticket, std::chrono::nanoseconds::max()); }

  Context& context_;
  Owned<vk::Semaphore> timeline_;
  std::atomic<Ticket> finished_ = 0;  // may lag behind the timeline
  std::unique_ptr<Memory> parameters_;
  std::array<Slot, kMostInFlight> slots_;
};

}  // namespace pumice::gpu
