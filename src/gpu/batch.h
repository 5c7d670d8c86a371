// The commands of one submission, as plain data that is cheap to append to.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "gpu/hazards.h"
#include "gpu/stream.h"

namespace pumice::gpu {

// Numbers a queue's batches from 1, in the order that they run.
using Ticket = std::uint64_t;

struct Launch {
  const Pipeline* pipeline;
  std::array<std::uint32_t, 3> grid;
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
  // The limits keep a submission well inside the drivers' watchdogs, and quick to record.
  static constexpr std::size_t kMostCommands = 256;
  static constexpr std::size_t kMostWords = 32768;
  static constexpr std::uint64_t kMostWork = std::uint64_t{4} << 30;

  Ticket ticket = 0;
  std::vector<Command> commands;
  std::vector<std::uint32_t> words;  // of each launch and replay in turn
  std::uint64_t work = 0;

  bool has_room(std::size_t more_words) const {
    return commands.size() < kMostCommands && words.size() + more_words <= kMostWords &&
           work < kMostWork;
  }
};

}  // namespace pumice::gpu
