#include "gpu/submitter.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/stats.h"
#include "gpu/commands.h"
#include "gpu/exit.h"
#include "gpu/interrupt.h"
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
// With this many commands in batches not yet submitted, callers are held back.
constexpr std::size_t kMostPending = 8 * Batch::kMostCommands;
constexpr std::size_t kMostSpares = 16;

constexpr auto kRetryAfter = 10ms;
constexpr auto kInterruptCheck = 50ms;

// Shared by all devices, so that no two writes have the same stamp.
std::atomic<std::uint64_t> last_stamp = 0;

}  // namespace

Submitter::Submitter(const Context& context, Queue& queue)
    : context_(context),
      queue_(queue),
      hazards_(!is_disabled("overlap")),
      timer_(context),
      worker_([this] { run_worker(); }) {}

Ticket Submitter::add(const Dispatch& dispatch) {
  check(dispatch.words.size() <= Batch::kMostWords, Fault::Unsupported,
        "a kernel takes at most {} words of parameters, got {}", Batch::kMostWords,
        dispatch.words.size());
  const auto word_count = static_cast<std::uint32_t>(dispatch.words.size());
  const bool timed = wants_times();
  if (!is_too_long(context_, dispatch)) [[likely]] {
    Lock lock = make_room(timed ? 1 : 0);
    append({Launch{dispatch.pipeline, {dispatch.grid}, word_count}, Stage::Compute, dispatch.reads,
            dispatch.writes, dispatch.words, dispatch.work},
           timed);
    return hand_over(std::move(lock), dispatch.work);
  }
  const std::vector<Slice> rows = rows_of(context_, dispatch);
  Lock lock = make_room(timed ? rows.size() : 0);
  for (const Slice& slice : rows) {
    append({Launch{dispatch.pipeline, slice, word_count},
            slice.row == 0 ? std::optional(Stage::Compute) : std::nullopt, dispatch.reads,
            dispatch.writes, dispatch.words, dispatch.work / rows.size()},
           timed);
  }
  return hand_over(std::move(lock), dispatch.work);
}

Ticket Submitter::add(const Copy& copy, std::span<const Span> reads, std::span<const Span> writes) {
  const bool timed = wants_times();
  Lock lock = make_room(timed ? 1 : 0);
  append({copy, Stage::Transfer, reads, writes, {}, copy.size}, timed);
  return hand_over(std::move(lock), copy.size);
}

void Submitter::add(Replay replay, std::span<const std::uint32_t> table,
                    std::span<const Span> writes) {
  const std::vector<std::uint64_t>& work = replay.recording->work();
  const bool timed = wants_times();
  Lock lock = make_room(timed ? work.size() : 0);
  append({replay, Stage::Replay, {}, writes, table, work[0]}, timed);
  replay.word_count = 0;
  for (replay.part = 1; replay.part < work.size(); ++replay.part) {
    append({.action = replay, .work = work[replay.part]}, timed);
  }
  // A whole plan is always worth submitting at once.
  hand_over(std::move(lock), kLargeWork);
}

void Submitter::keep(std::shared_ptr<const void> used) {
  const std::scoped_lock lock(mutex_);
  open_.kept.push_back(std::move(used));
}

std::shared_ptr<const Mark> Submitter::mark(Mark::Timing timing) {
  const auto mark = std::make_shared<Mark>();
  if (timing == Mark::Timing::Clock) {
    Lock lock = make_room(1);
    append({.mark = mark}, true);
    mark->batch = hand_over(std::move(lock), 0);
    return mark;
  }
  const std::scoped_lock lock(mutex_);
  mark->batch = last_ticket();
  if (timing == Mark::Timing::Busy) timer_.count(mark->batch, mark);
  return mark;
}

Submitter::Lock Submitter::make_room(std::size_t timed_commands) {
  context_.check_not_lost();
  Lock lock(mutex_);
  while (closed_commands_ >= kMostPending) {
    const Ticket oldest = closed_.front().ticket;
    lock.unlock();
    submit(oldest);
    lock.lock();
  }
  if (timed_commands > 0) {
    // Reading frees the queries of marks that nobody waits for.
    if (queue_.has_finished(timer_.oldest())) timer_.read(timer_.oldest());
    timer_.reserve(timed_commands);
  }
  return lock;
}

bool Submitter::wants_times() const {
  const auto asks = is_timed.load();
  return asks != nullptr && asks();
}

void Submitter::append(const Request& request, bool timed) {
  const std::uint64_t most_work = context_.traits.submission_work;
  if (!open_.has_room(request.words.size(), request.work, most_work)) close_batch();
  if (open_.commands.empty()) opened_ = Clock::now();
  const Barrier barrier =
      request.stage ? hazards_.admit(*request.stage, request.reads, request.writes) : Barrier::None;
  if (barrier != Barrier::None) ++stats().barriers;
  open_.commands.push_back(
      {barrier, request.action, timed ? timer_.time(open_.ticket, request.mark) : Queries{}});
  open_.words.insert(open_.words.end(), request.words.begin(), request.words.end());
  open_.work += request.work;
  if (open_.work > most_work / 8) before_long_ = open_.ticket - 1;
  const std::uint64_t stamp = ++last_stamp;
  for (const Span& span : request.writes) {
    if (span.buffer != nullptr) span.buffer->stamp = stamp;
  }
}

Ticket Submitter::hand_over(Lock lock, std::uint64_t work) {
  const Ticket ticket = open_.ticket;
  const bool wake = std::exchange(asleep_, false);
  lock.unlock();
  try {
    // The GPU is idle or on its last batch, and the worker might come too late.
    if (work >= kLargeWork && holds == 0 && (ticket <= 2 || queue_.has_finished(ticket - 2))) {
      submit(ticket);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is queued, and a wait will tell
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
  closed_commands_ += open_.commands.size();
  closed_.push_back(std::exchange(open_, std::move(next)));
}

void Submitter::submit(Ticket ticket) {
  while (submitted_ < ticket) {
    const std::scoped_lock submitting(submitting_);
    if (submitted_ < ticket) submit_next();
  }
}

void Submitter::submit_next() {
  check_not_exiting();
  Lock lock(mutex_);
  if (closed_.empty()) close_batch();
  Batch batch = std::move(closed_.front());
  closed_.pop_front();
  closed_commands_ -= batch.commands.size();
  lock.unlock();
  try {
    queue_.submit(batch);
  } catch (...) {
    lock.lock();
    closed_commands_ += batch.commands.size();
    closed_.push_front(std::move(batch));
    asleep_ = false;
    wake_.notify_one();
    throw;
  }
  submitted_ = batch.ticket;
  batch.commands.clear();
  batch.kept.clear();
  lock.lock();
  if (spare_.size() < kMostSpares) spare_.push_back(std::move(batch));
}

void Submitter::catch_up(Ticket ticket) {
  const Ticket goal = std::min(std::max<Ticket>(ticket, 1) - 1, before_long_.load());
  while (!has_finished(goal)) {
    queue_.wait_at_most(goal, kInterruptCheck);
    if (!queue_.has_finished(goal)) throw_if_interrupted();
  }
}

void Submitter::wait(Ticket ticket) {
  context_.check_not_lost();  // even finished results are then not to be trusted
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
  while (submitted_ < ticket && queue_.has_room(submitted_ + 1)) {
    submit(std::min(submitted_ + 1, ticket));
  }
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
  const bool was_running = !std::exchange(stopping_, true);
  lock.unlock();
  wake_.notify_one();
  if (was_running) worker_.join();
  const std::scoped_lock submitting(submitting_);
  try {
    queue_.wait(submitted_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device has nothing in flight
  }
}

void Submitter::feed(Ticket ticket) try {
  // The open batch goes on growing for as long as the GPU is busy enough.
  queue_.wait_for_room(ticket);
  submit(ticket);
} catch (const std::exception&) {
  std::this_thread::sleep_for(kRetryAfter);
}

void Submitter::run_worker() {
  Lock lock(mutex_);
  while (!stopping_ && !context_.is_lost()) {
    const Clock::duration age = Clock::now() - opened_;
    if (!closed_.empty() || (!open_.commands.empty() && age >= kRipeAge && holds == 0)) {
      const Ticket oldest = open_.ticket - closed_.size();
      lock.unlock();
      feed(oldest);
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
}

}  // namespace pumice::gpu
