// Decides which buffer holds each node that is in memory, and so which writes happen in place.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "graph/fusion.h"
#include "kernels/launch.h"

namespace pumice::graph {

class Storage {
 public:
  // Adds the graph's inputs and then its outputs to `launches`. Drops the copies that updating an
  // array in place makes needless.
  Storage(const Graph& graph, std::deque<Step>& steps, kernels::Launches& launches);

  kernels::BufferId buffer(const Node& node);
  // Of that buffer's start, in bytes.
  int alignment(const Node& node) const;
  // Whether kernels read it as an image.
  bool is_image(const Node& node) const;
  // By buffer: the oldest node in it, or null for a kernel's scratch memory.
  std::vector<const Node*> arrays(const Graph& graph) const;

  // Whether any step from `writer` on could read what its store `store` has overwritten.
  bool overwrites_too_soon(const std::deque<Step>& steps, std::size_t writer,
                           const Site::Store& store) const;

 private:
  const Node& home(const Node& node) const;
  bool reads(const Step& step, const Node& array, const Step* writer, const Use* target) const;
  bool can_share(const Graph& graph, const std::deque<Step>& steps, std::size_t copy) const;

  kernels::Launches& launches_;
  std::vector<const Node*> older_;    // by node: the version that it overwrites in place
  std::vector<bool> is_overwritten_;  // by node
  std::vector<std::optional<kernels::BufferId>> buffers_;  // by home node
};

}  // namespace pumice::graph
