// The commands of one submission, as plain data that is cheap to append to.
#pragma once

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "gpu/hazards.h"
#include "gpu/stream.h"
#include "gpu/watchdog.h"

namespace pumice::gpu {

// Numbers a queue's batches from 1, in the order that they run.
using Ticket = std::uint64_t;

struct Launch {
  const Pipeline* pipeline;
  Slice slice;
  std::uint32_t word_count;
};

// A byte of a Memory.
struct Place {
  std::uint64_t handle;
  std::uint64_t offset;
};

struct Copy {
  Place to;
  Place from;
  std::uint64_t size;
};

struct Replay {
  std::shared_ptr<const Recording> recording;
  std::size_t part;
  Place table;
  std::size_t word_count;  // that go into the table first
};

// Two timestamps in a query pool, or none if that is zero.
struct Queries {
  std::uint64_t pool = 0;
  std::uint32_t first = 0;
};

struct Command {
  Barrier barrier;  // before it
  std::variant<std::monostate, Launch, Copy, Replay> action;
  Queries queries{};  // around it
};

struct Batch {
  // The limits keep a submission quick to record.
  static constexpr std::size_t kMostCommands = 256;
  static constexpr std::size_t kMostWords = 32768;

  Ticket ticket = 0;
  std::vector<Command> commands;
  std::vector<std::uint32_t> words;  // of each launch and replay in turn
  std::uint64_t work = 0;
  std::vector<std::shared_ptr<const void>> kept;  // until it has finished

  bool has_room(std::size_t more_words, std::uint64_t more_work, std::uint64_t most_work) const {
    return commands.empty() ||
           (commands.size() < kMostCommands && words.size() + more_words <= kMostWords &&
            work + more_work <= most_work);
  }
};

}  // namespace pumice::gpu
