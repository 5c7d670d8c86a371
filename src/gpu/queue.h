// Records batches into command buffers, submits them, and tells when they have finished.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "gpu/batch.h"
#include "gpu/context.h"
#include "gpu/memory.h"

namespace pumice::gpu {

class Queue {
 public:
  explicit Queue(Context& context);

  // One thread at a time, in the order of tickets.
  void submit(const Batch& batch);

  // The rest is for any thread.

  // Returns once submitting this ticket would not have to wait.
  void wait_for_room(Ticket ticket);
  // For a submitted ticket. Afterwards the host sees what the batch wrote.
  void wait(Ticket ticket);
  bool has_finished(Ticket ticket);

 private:
  static constexpr Ticket kMostInFlight = 8;

  // What a batch holds on to until it finishes. Tickets take the slots in turn.
  struct Slot {
    vk::CommandPool pool;
    vk::CommandBuffer commands;
    std::uint64_t parameter_offset;
    std::vector<std::shared_ptr<const Recording>> recordings{};
  };

  void record(const Batch& batch, Slot& slot) const;
  void block_until(Ticket ticket);

  Context& context_;
  vk::Semaphore timeline_;
  std::atomic<Ticket> finished_ = 0;  // may lag behind the timeline
  std::unique_ptr<Memory> parameters_;
  std::array<Slot, kMostInFlight> slots_;
};

}  // namespace pumice::gpu
