#include "gpu/stream.h"

#include <cstring>
#include <mutex>
#include <tuple>

#include "base/error.h"
#include "base/shape.h"
#include "base/stats.h"
#include "gpu/complaints.h"
#include "gpu/context.h"
#include "gpu/fork.h"
#include "gpu/memory.h"
#include "gpu/recording.h"
#include "gpu/staging.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

using Grid = std::array<std::uint32_t, 3>;

void check_grid(const Grid& grid, const Grid& most) {
  check(grid[0] <= most[0] && grid[1] <= most[1] && grid[2] <= most[2], Fault::Unsupported,
        "a grid of {} x {} x {} workgroups passes this GPU's limit of {} x {} x {}", grid[0],
        grid[1], grid[2], most[0], most[1], most[2]);
}

void check_within_buffer(const Span& span) {
  check(span.offset <= span.buffer->size && span.size <= span.buffer->size - span.offset,
        "cannot copy {} bytes at offset {} of a buffer of {} bytes", span.size, span.offset,
        span.buffer->size);
}

// An IndexFault in host memory. Kernels seldom write it, and checking it costs one load.
class FaultRecord {
 public:
  explicit FaultRecord(Context& context)
      : memory_(allocate_mapped_memory(context, sizeof(IndexFault), Reader::Host)) {
    std::memset(memory_->mapped, 0, sizeof(IndexFault));
  }

  std::uint64_t address() const { return memory_->address; }

  void throw_if_raised(Submitter& submitter) {
    const std::scoped_lock lock(mutex_);
    if (read().raised == 0) return;
    // Another thread's kernel may be halfway through writing it.
    submitter.wait_for_all();
    const IndexFault fault = read();
    std::memset(memory_->mapped, 0, sizeof fault);
    if (const auto message = complaint_message(fault.size, fault.index)) {
      fail(Fault::Runtime, "{}", *message);
    }
    fail(Fault::Index, "index {} is out of range for a dim of size {}", fault.index, fault.size);
  }

 private:
  IndexFault read() const {
    IndexFault fault{};
    std::memcpy(&fault, memory_->mapped, sizeof fault);
    return fault;
  }

  std::mutex mutex_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace

struct Stream::Parts {
  Context& context;
  Submitter& submitter;
  Staging staging;
  FaultRecord fault;
  Grid largest_grid;
};

Stream::Stream(Context& context, Pipelines& pipelines, Submitter& submitter)
    : parts_(new Parts{context,
                       submitter,
                       {context, pipelines, submitter},
                       FaultRecord(context),
                       context.traits.largest_grid}) {}

Stream::~Stream() = default;

void Stream::launch(const Dispatch& dispatch) {
  check_not_forked();
  check_grid(dispatch.grid, parts_->largest_grid);
  parts_->submitter.add(dispatch);
  ++stats().dispatches;
}

void Stream::replay(std::shared_ptr<const Recording> recording,
                    std::span<const std::uint32_t> table, std::span<const Span> writes) {
  check_not_forked();
  stats().dispatches += recording->size();
  stats().barriers += recording->barriers();
  const Place place = place_of(recording->table());
  parts_->submitter.add(Replay{std::move(recording), 0, place, table.size()}, table, writes);
}

void Stream::upload(const Span& to, const void* from) {
  check_not_forked();
  if (to.size == 0) return;
  check_within_buffer(to);
  parts_->staging.upload(to, static_cast<const std::byte*>(from));
}

void Stream::download(void* to, const Span& from) {
  if (from.size == 0) return synchronize();
  check_not_forked();
  check_within_buffer(from);
  parts_->submitter.catch_up();
  parts_->staging.download(static_cast<std::byte*>(to), from);
  parts_->fault.throw_if_raised(parts_->submitter);
}

void Stream::download(std::span<const Download> all) {
  check_not_forked();
  for (const Download& one : all) {
    if (one.from.size > 0) check_within_buffer(one.from);
  }
  parts_->submitter.catch_up();
  parts_->staging.download(all);
  synchronize();
}

void Stream::synchronize() {
  check_not_forked();
  parts_->submitter.catch_up();
  parts_->submitter.wait_for_all();
  parts_->fault.throw_if_raised(parts_->submitter);
}

Stream::Hold::Hold(Stream& stream) : submitter_(stream.parts_->submitter) { ++submitter_.holds; }

Stream::Hold::~Hold() { --submitter_.holds; }

struct Stream::Mailbox::Letter {
  std::unique_ptr<Memory> memory;
  std::uint64_t bytes = 0;
  Ticket ticket = 0;
};

Stream::Mailbox::Mailbox(Stream& stream, std::uint64_t bytes)
    : stream_(stream),
      letter_(new Letter{
          allocate_mapped_memory(stream.parts_->context, round_up(bytes, 4), Reader::Host)}) {}

Stream::Mailbox::~Mailbox() {
  if (is_forked()) {
    std::ignore = letter_.release();  // the memory is the parent's
  } else {
    stream_.parts_->submitter.keep(std::move(letter_->memory));
  }
}

void Stream::Mailbox::post(const Span& from) {
  check_not_forked();
  check(from.size > 0 && from.size <= letter_->memory->size, "a mailbox of {} bytes cannot take {}",
        letter_->memory->size, from.size);
  check_within_buffer(from);
  // Nothing else orders this copy after one that was never collected.
  Submitter& submitter = stream_.parts_->submitter;
  if (!submitter.has_finished(letter_->ticket)) submitter.wait(letter_->ticket);
  letter_->bytes = from.size;
  letter_->ticket =
      stream_.parts_->staging.copy(Staging::Direction::Down, from, *letter_->memory, 0);
  submitter.submit(letter_->ticket);
}

std::span<const std::byte> Stream::Mailbox::collect() {
  check_not_forked();
  stream_.parts_->submitter.catch_up(letter_->ticket);
  stream_.parts_->submitter.wait(letter_->ticket);
  stream_.parts_->fault.throw_if_raised(stream_.parts_->submitter);
  return {letter_->memory->mapped, letter_->bytes};
}

std::uint64_t Stream::fault_address() const { return parts_->fault.address(); }

}  // namespace pumice::gpu
