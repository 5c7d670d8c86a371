// A graph made ready to run on one device: a list of launches and one arena.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "gpu/device.h"
#include "graph/arena.h"
#include "graph/graph.h"
#include "graph/images.h"

namespace pumice::graph {

// What a plan's launches are given when it runs.
struct Bindings {
  std::span<const gpu::Span> buffers;  // the graph's inputs and then its outputs
  std::span<const Scalar> parameters;
  gpu::Buffer* arena;
};

enum class Dispatching : std::uint8_t {
  Alone,
  Merged,  // with other plans, and only so: see merger.h
};

// Compiles the launches' new shaders on all cores, since a driver can take half a second over one.
void compile_missing(gpu::Device& device, const std::vector<kernels::Launch>& launches);

class Plan {
 public:
  // Compiles the shaders that the device does not have yet.
  Plan(gpu::Device& device, const Graph& graph, Dispatching dispatching = Dispatching::Alone);
  // The same for launches whose buffers are all temporaries.
  Plan(gpu::Device& device, kernels::Launches launches);

  // Queues the launches one by one, with an arena of their own.
  void run(std::span<const gpu::Span> buffers, std::span<const Scalar> parameters) const;

  // Throws if a scalar does not fit the dtype that an operator gives it.
  void check_parameters(std::span<const Scalar> parameters) const;

  // Writes the words of launch i, with its addresses and scalars.
  void fill_words(std::size_t i, const Bindings& bindings, std::uint32_t* words) const;

  // Launch i as a dispatch, which points into this.
  struct BoundLaunch {
    BoundLaunch(const Plan& plan, std::size_t i, const Bindings& bindings);
    BoundLaunch(const BoundLaunch&) = delete;

    SmallVector<std::uint32_t, 64> words;
    SmallVector<gpu::Span> reads;
    SmallVector<gpu::Span> writes;
    gpu::Dispatch dispatch;
  };

  gpu::Device& device() const { return device_; }
  const std::vector<kernels::Launch>& launches() const { return launches_; }
  const Arena& arena() const { return arena_; }
  const std::vector<Image>& images() const { return images_; }

 private:
  void find_pipelines();
  std::uint64_t resolve(const Bindings& bindings, const kernels::Launch::Address& address) const;
  gpu::Span locate(const Bindings& bindings, const kernels::Launch::Range& range) const;

  gpu::Device& device_;
  std::vector<kernels::Launch> launches_;
  std::vector<std::shared_ptr<const gpu::Pipeline>> pipelines_;
  Arena arena_;
  std::vector<Image> images_;
  std::vector<Graph::RangeCheck> range_checks_;
};

}  // namespace pumice::graph
