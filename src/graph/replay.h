// Runs a plan from a recording, in the arena that all of a device's replayed plans share.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/recording.h"
#include "graph/plan.h"

namespace pumice::graph {

class Replay {
 public:
  Replay(gpu::Device& device, const Graph& graph);

  // As Plan::run. If `end_times` is given, waits, and fills it as gpu::Recording::end_times does.
  void run(std::span<const gpu::Span> buffers, std::span<const Scalar> parameters,
           std::vector<double>* end_times = nullptr);

  // Whether a steady input is not where it was, so that running must record the launches again.
  bool has_moved(std::span<const gpu::Span> buffers) const;

  const Plan& plan() const { return plan_; }

 private:
  struct SharedArena;

  // Memory that is freed and allocated again may get its old address, but other images.
  struct Location {
    std::uint64_t address = 0;
    std::uint64_t in_images = 0;
    bool operator==(const Location&) const = default;
  };

  Location location_of(const gpu::Span& span) const;
  static std::shared_ptr<SharedArena> arena_of(const gpu::Device& device);
  std::shared_ptr<gpu::Recording> record(const Bindings& bindings, bool timed);

  Plan plan_;
  std::shared_ptr<SharedArena> arena_;
  std::vector<bool> is_steady_;        // by buffer
  std::vector<int> written_;           // buffers
  std::vector<std::size_t> per_call_;  // launches
  std::vector<std::uint32_t> table_;

  std::shared_ptr<gpu::Recording> recording_;
  std::vector<Location> recorded_;  // of its buffers, and then of its arena
};

}  // namespace pumice::graph
