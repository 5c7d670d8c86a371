// The plan for a run of statements and one signature. A program is one segment, unless a size
// depends on data: then a segment ends by reading that number back, and the next one starts there.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/fold.h"
#include "graph/replay.h"
#include "runtime/executable.h"
#include "runtime/script.h"
#include "runtime/signature.h"

namespace pumice::runtime {

class Segment {
 public:
  struct Start {
    std::size_t position = 0;
    std::vector<Ref> refs;         // the values that come in
    std::optional<Scalar> answer;  // to the first statement's question
  };

  // `signature` describes the values that come in.
  Segment(gpu::Device& device, const Script& script, const graph::Passes& passes,
          graph::ConstantPool& pool, const Start& start, const Signature& signature);

  // Adds its launches to `report`, if there is one. Unless it is the last segment, its outputs are
  // the values of next()->refs, and then the number to read back.
  Outcome run(Signature& signature, Report* report, bool timed);

  // Where the next segment starts, but for the answer.
  const std::optional<Start>& next() const { return next_; }

  // Whether the last run had to fold or record again, because a weight had changed or moved.
  bool met_new_weights() const { return met_new_weights_; }

 private:
  struct Folded {
    std::shared_ptr<graph::Constant> constant;
    std::vector<int> sources;  // buffers
  };

  void describe(const std::vector<double>& end_times, Report& report) const;

  gpu::Device& device_;
  bool is_replayed_;
  int draws_;
  std::vector<Outcome::Output> outputs_;
  std::vector<std::uint64_t> output_bytes_;
  std::vector<Folded> folded_;
  std::optional<graph::Replay> replay_;
  std::optional<Start> next_;
  bool met_new_weights_ = false;
};

// What a segment returns, and where the next one starts.
struct Lowered {
  std::vector<Outcome::Output> outputs;
  std::optional<Segment::Start> next;
};

// Builds a segment's graph, which needs no device.
Lowered lower_segment(graph::Graph& graph, const Script& script, const Segment::Start& start,
                      const Signature& signature);

}  // namespace pumice::runtime
