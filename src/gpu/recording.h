// Dispatches recorded once, with their barriers, to be replayed many times.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpu/buffer.h"
#include "gpu/hazards.h"
#include "gpu/stream.h"

namespace pumice::gpu {

class Device;

// What changes from one replay to the next goes in a table, which is written in stream order.
class Recording {
 public:
  // With `timed`, a timestamp follows each of the `dispatches` dispatches.
  Recording(Device& device, std::size_t table_words, std::size_t dispatches, bool timed);
  ~Recording();

  // The spans only place barriers, so made-up buffers may stand for those that the table names.
  void add(const Dispatch& dispatch);
  // The same, but its words are those of the table from `table_word` on.
  void add(const Dispatch& dispatch, std::size_t table_word);
  void finish();

  // After a timed replay has finished: microseconds from its start to the end of each dispatch.
  std::vector<double> end_times() const;

  struct Commands;
  const Commands& commands() const { return *commands_; }
  Span table() const { return {table_.get(), 0, table_->size}; }
  std::size_t size() const { return size_; }
  std::size_t barriers() const { return barriers_; }
  // It is recorded in parts, each short enough for one submission. This is the work of each.
  const std::vector<std::uint64_t>& work() const { return work_; }

 private:
  void record(const Dispatch& dispatch, std::span<const std::uint32_t> push);
  void begin_part();

  BufferPtr table_;
  std::unique_ptr<Commands> commands_;
  Hazards hazards_;
  std::size_t size_ = 0;
  std::size_t barriers_ = 0;
  std::vector<std::uint64_t> work_;
};

}  // namespace pumice::gpu
