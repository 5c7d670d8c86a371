// Gathers commands into batches, and decides when and on which thread each goes to the queue.
//
// Adding a command only appends to the open batch. A worker thread records and submits, so callers
// pay for neither. A caller that is about to wait does that itself, which saves the hand-over.
//
// A command is either queued or refused by an exception. A batch that the driver has no memory for
// stays pending: the worker tries it again, and a caller that needs it gets the error.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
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

  // Holds on to something that the commands so far may use, until they have finished.
  void keep(std::shared_ptr<const void> used);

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

  // Waits until little is left to do before the ticket ends, or throws Interrupted. It stops one
  // long batch short, so that the GPU still has work while the caller adds a download.
  void catch_up(Ticket ticket = UINT64_MAX);

  // While this is above zero, the open batch is submitted only when something waits for it.
  std::atomic<int> holds = 0;

  // If set, says whether the calling thread wants its commands timed.
  std::atomic<bool (*)()> is_timed = nullptr;

  // Ends the worker, and waits for the batches in flight. Pending ones start only when something
  // waits for them.
  void stop();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  // What a command is, apart from its place among the others.
  struct Request {
    decltype(Command::action) action;
    std::optional<Stage> stage;  // none if it needs no barrier
    std::span<const Span> reads;
    std::span<const Span> writes;
    std::span<const std::uint32_t> words;
    std::uint64_t work = 0;
    std::shared_ptr<Mark> mark;
  };

  // Adding is these three steps. Only the first may refuse.
  Lock make_room(std::size_t timed_commands);
  void append(const Request& request, bool timed);
  Ticket hand_over(Lock lock, std::uint64_t work);

  bool wants_times() const;
  void submit_next();
  Ticket last_ticket() const { return open_.commands.empty() ? open_.ticket - 1 : open_.ticket; }
  void close_batch();
  void feed(Ticket ticket);
  void run_worker();

  const Context& context_;
  Queue& queue_;

  std::mutex submitting_;  // taken before `mutex_`
  std::atomic<Ticket> submitted_ = 0;
  std::atomic<Ticket> before_long_ = 0;  // the batch before the last long one

  std::mutex mutex_;
  Hazards hazards_;
  Timer timer_;
  Batch open_{.ticket = 1};
  Clock::time_point opened_;  // when `open_` got its first command
  std::deque<Batch> closed_;
  std::size_t closed_commands_ = 0;
  std::vector<Batch> spare_;  // kept for their capacity

  std::condition_variable wake_;
  bool asleep_ = false;
  bool stopping_ = false;
  std::thread worker_;
};

}  // namespace pumice::gpu
