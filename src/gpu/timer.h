// Times commands with the GPU's own clock.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "gpu/batch.h"
#include "gpu/context.h"
#include "gpu/marks.h"

namespace pumice::gpu {

// For one thread at a time.
class Timer {
 public:
  explicit Timer(const Context& context) : context_(context) {}

  // Makes sure of queries for this many more commands.
  void reserve(std::size_t commands);
  // The queries for the next command, which is in this batch. It has a mark if it does no work.
  Queries time(Ticket ticket, std::shared_ptr<Mark> mark);
  // The same for a mark that needs only the busy time.
  void count(Ticket ticket, std::shared_ptr<Mark> mark);

  // The batch of the oldest command that has not been read. Zero if there is none.
  Ticket oldest() const { return pending_.empty() ? 0 : pending_.front().ticket; }
  // Fills in the marks up to a batch that has finished.
  void read(Ticket finished);

 private:
  struct Entry {
    Ticket ticket;
    Queries queries;
    std::shared_ptr<Mark> mark;
  };

  const Context& context_;
  std::vector<Owned<vk::QueryPool>> pools_;
  std::vector<Queries> free_;
  std::deque<Entry> pending_;
  double busy_us_ = 0;
};

}  // namespace pumice::gpu
