// Runs many small plans in a few dispatches, as an optimizer's step over a model's tensors needs.
//
// Launches that share a shader become one dispatch. Their words are the rows of a table, in which
// each workgroup looks up its own (see kernels/prelude.glsl).
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "graph/plan.h"

namespace pumice::graph {

class Merger {
 public:
  // Takes what Plan::run does, for a plan made with Dispatching::Merged. The plan and the buffers
  // must outlive `run`.
  void add(const Plan& plan, std::span<const gpu::Span> buffers,
           std::span<const Scalar> parameters);

  // Queues the plans. The result is that of running them in order.
  void run() const;

 private:
  struct Item {
    gpu::Device* device;
    gpu::BufferPtr arena;
    std::size_t first;  // of its launches
    std::size_t count;
  };

  bool are_independent() const;
  void run_together(std::span<const Item> items) const;

  std::vector<Item> items_;
  std::deque<Plan::BoundLaunch> launches_;
};

}  // namespace pumice::graph
