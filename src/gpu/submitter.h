// Gathers commands into batches, and decides when and on which thread each goes to the queue.
//
// Adding a command only appends to the open batch. A worker thread records and submits, so callers
// pay for neither. A caller that is about to wait does that itself, which saves the hand-over.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <span>
#include <thread>

#include "gpu/batch.h"
#include "gpu/hazards.h"
#include "gpu/timer.h"

namespace pumice::gpu {

class Queue;

class Submitter {
 public:
  Submitter(const Context& context, Queue& queue);
  ~Submitter() { stop(); }

  // Each returns the batch that holds the command.
  Ticket add(const Dispatch& dispatch);
  // `reads` and `writes` are the copy's ends in device memory.
  Ticket add(const Copy& copy, std::span<const Span> reads, std::span<const Span> writes);
  void add(Replay replay, std::span<const std::uint32_t> table, std::span<const Span> writes);

  std::shared_ptr<const Mark> mark(Mark::Timing timing);

  // These submit, on the calling thread, whatever is still pending up to the ticket.
  void submit(Ticket ticket);
  void wait(Ticket ticket);
  void wait_for_all();
  bool has_finished(Ticket ticket);

  // Whether every command so far has finished.
  bool is_idle();
  // For a write by the host itself.
  void stamp(Buffer& buffer);

  // While this is above zero, the open batch is submitted only when something waits for it.
  std::atomic<int> holds = 0;

  // If set, says whether the calling thread wants its commands timed.
  std::atomic<bool (*)()> is_timed = nullptr;

  // Ends the worker. Later commands start only when something waits for them.
  void stop();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  // Releases the lock.
  Ticket append(Lock& lock, const Command& command, std::span<const std::uint32_t> words,
                std::span<const Span> writes, std::uint64_t work,
                std::shared_ptr<Mark> mark = nullptr);
  Ticket last_ticket() const { return open_.commands.empty() ? open_.ticket - 1 : open_.ticket; }
  void close_batch();
  void run_worker();

  Queue& queue_;

  std::mutex submitting_;  // taken before `mutex_`
  std::atomic<Ticket> submitted_ = 0;
  std::exception_ptr failure_;  // a batch was lost, so no later one may run

  std::mutex mutex_;
  Hazards hazards_;
  Timer timer_;
  Batch open_{.ticket = 1};
  Clock::time_point opened_;  // when `open_` got its first command
  std::deque<Batch> closed_;
  std::vector<Batch> spare_;  // kept for their capacity

  std::condition_variable wake_;
  bool asleep_ = false;
  bool stopping_ = false;
  std::thread worker_;
};

}  // namespace pumice::gpu
