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
  struct Array {
    const Node* home = nullptr;  // the oldest version that it overwrites in place, if any
    bool is_overwritten = false;
    bool is_output = false;
    bool is_written = false;                  // an input that the graph writes
    std::int64_t last_read = -1;              // a step; of a home, for all its versions
    std::optional<kernels::BufferId> buffer;  // of a home
  };

  const Node& home(const Node& node) const;
  void find_last_reads(const std::deque<Step>& steps);
  bool is_read_after(std::size_t step, const Node& array) const;
  bool reads_out_of_step(const Step& writer, const Node& array, const Use& target) const;
  bool can_share(const std::deque<Step>& steps, std::size_t copy) const;

  kernels::Launches& launches_;
  std::vector<Array> arrays_;  // by node
  std::int64_t last_shadowed_read_ = -1;
};

}  // namespace pumice::graph
