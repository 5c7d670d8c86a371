#include "gpu/submitter.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/stats.h"
#include "gpu/queue.h"
#include "gpu/recording.h"

namespace pumice::gpu {
namespace {

using namespace std::chrono_literals;

// While commands keep coming the worker looks for them this often, since waking it for each would
// cost the caller a system call. After a lull it sleeps until it is woken.
constexpr auto kTick = 50us;
constexpr auto kLull = 5ms;
// A younger batch is left open: its caller may be about to add a download and submit both at once.
constexpr auto kRipeAge = 20us;

// A command with this much work takes longer than submitting it does.
constexpr std::uint64_t kLargeWork = 64 << 20;
// With this many batches not yet submitted, callers are held back.
constexpr Ticket kMostPending = 8;

// Shared by all devices, so that no two writes have the same stamp.
std::atomic<std::uint64_t> last_stamp = 0;

}  // namespace

Submitter::Submitter(const Context& context, Queue& queue)
    : queue_(queue),
      hazards_(!is_disabled("overlap")),
      timer_(context),
      worker_([this] { run_worker(); }) {}

Ticket Submitter::add(const Dispatch& dispatch) {
  check(dispatch.words.size() <= Batch::kMostWords, Fault::Unsupported,
        "a kernel takes at most {} words of parameters, got {}", Batch::kMostWords,
        dispatch.words.size());
  const Launch launch{dispatch.pipeline, dispatch.grid,
                      static_cast<std::uint32_t>(dispatch.words.size())};
  Lock lock(mutex_);
  const Barrier barrier = hazards_.admit(Stage::Compute, dispatch.reads, dispatch.writes);
  return append(lock, {barrier, launch}, dispatch.words, dispatch.writes, dispatch.work);
}

Ticket Submitter::add(const Copy& copy, std::span<const Span> reads, std::span<const Span> writes) {
  Lock lock(mutex_);
  return append(lock, {hazards_.admit(Stage::Transfer, reads, writes), copy}, {}, writes,
                copy.size);
}

void Submitter::add(Replay replay, std::span<const std::uint32_t> table,
                    std::span<const Span> writes) {
  // A whole plan is always worth submitting at once.
  const std::uint64_t work = std::max(replay.recording->work(), kLargeWork);
  Lock lock(mutex_);
  append(lock, {hazards_.admit(Stage::Replay, {}, {}), std::move(replay)}, table, writes, work);
}

std::shared_ptr<const Mark> Submitter::mark(Mark::Timing timing) {
  const auto mark = std::make_shared<Mark>();
  Lock lock(mutex_);
  if (timing == Mark::Timing::Clock) {
    mark->batch = append(lock, {Barrier::None, std::monostate()}, {}, {}, 0, mark);
    return mark;
  }
  mark->batch = last_ticket();
  if (timing == Mark::Timing::Busy) timer_.count(mark->batch, mark);
  return mark;
}

Ticket Submitter::append(Lock& lock, const Command& command, std::span<const std::uint32_t> words,
                         std::span<const Span> writes, std::uint64_t work,
                         std::shared_ptr<Mark> mark) {
  if (!open_.has_room(words.size())) close_batch();
  Queries queries;
  if (const auto wants_times = is_timed.load(); mark || (wants_times != nullptr && wants_times())) {
    // Reading frees the queries of marks that nobody waits for.
    if (queue_.has_finished(timer_.oldest())) timer_.read(timer_.oldest());
    queries = timer_.time(open_.ticket, std::move(mark));
  }
  if (open_.commands.empty()) opened_ = Clock::now();
  open_.commands.emplace_back(command).queries = queries;
  open_.words.insert(open_.words.end(), words.begin(), words.end());
  open_.work += work;
  const std::uint64_t stamp = ++last_stamp;
  for (const Span& span : writes) {
    if (span.buffer != nullptr) span.buffer->stamp = stamp;
  }
  const Ticket ticket = open_.ticket;
  const bool backlog = closed_.size() >= kMostPending;
  const bool wake = std::exchange(asleep_, false);
  lock.unlock();

  if (command.barrier != Barrier::None) ++stats().barriers;
  if (backlog) {
    submit(ticket - kMostPending);
  } else if (work >= kLargeWork && holds == 0 && (ticket <= 2 || queue_.has_finished(ticket - 2))) {
    // The GPU is idle or on its last batch, and the worker might come too late.
    submit(ticket);
  }
  if (wake) wake_.notify_one();
  return ticket;
}

void Submitter::close_batch() {
  Batch next;
  if (!spare_.empty()) {
    next = std::move(spare_.back());
    spare_.pop_back();
  }
  next.ticket = open_.ticket + 1;
  next.words.clear();
  next.work = 0;
  closed_.push_back(std::exchange(open_, std::move(next)));
}

void Submitter::submit(Ticket ticket) {
  while (submitted_ < ticket) {
    const std::scoped_lock submitting(submitting_);
    if (failure_) std::rethrow_exception(failure_);
    if (submitted_ >= ticket) return;

    Lock lock(mutex_);
    if (closed_.empty()) close_batch();
    Batch batch = std::move(closed_.front());
    closed_.pop_front();
    lock.unlock();
    try {
      queue_.submit(batch);
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
    submitted_ = batch.ticket;
    batch.commands.clear();
    lock.lock();
    spare_.push_back(std::move(batch));
  }
}

void Submitter::wait(Ticket ticket) {
  submit(ticket);
  queue_.wait(ticket);
  const std::scoped_lock lock(mutex_);
  timer_.read(ticket);
  if (open_.ticket == ticket + 1 && open_.commands.empty()) hazards_.clear();
}

void Submitter::wait_for_all() {
  Lock lock(mutex_);
  const Ticket last = last_ticket();
  lock.unlock();
  wait(last);
}

bool Submitter::has_finished(Ticket ticket) {
  submit(ticket);
  return queue_.has_finished(ticket);
}

bool Submitter::is_idle() {
  Lock lock(mutex_);
  const Ticket last = last_ticket();
  lock.unlock();
  return last <= submitted_ && queue_.has_finished(last);
}

void Submitter::stamp(Buffer& buffer) {
  const std::scoped_lock lock(mutex_);
  buffer.stamp = ++last_stamp;
}

void Submitter::stop() {
  Lock lock(mutex_);
  if (std::exchange(stopping_, true)) return;
  lock.unlock();
  wake_.notify_one();
  worker_.join();
}

void Submitter::run_worker() try {
  Lock lock(mutex_);
  while (!stopping_) {
    const Clock::duration age = Clock::now() - opened_;
    if (!closed_.empty() || (!open_.commands.empty() && age >= kRipeAge && holds == 0)) {
      const Ticket oldest = open_.ticket - closed_.size();
      lock.unlock();
      // The open batch goes on growing for as long as the GPU is busy enough.
      queue_.wait_for_room(oldest);
      submit(oldest);
      lock.lock();
      if (!closed_.empty()) continue;
    } else if (age >= kLull && open_.commands.empty()) {
      asleep_ = true;
      wake_.wait(lock, [&] { return !asleep_ || stopping_; });
      continue;
    }
    lock.unlock();
    std::this_thread::sleep_for(kTick);
    lock.lock();
  }
} catch (const Error&) {
  const std::scoped_lock submitting(submitting_);
  failure_ = std::current_exception();
}

}  // namespace pumice::gpu
