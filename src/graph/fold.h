// Constant folding: what depends on weights alone is computed ahead, and kept until they change.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/plan.h"

namespace pumice::graph {

// The nodes that depend on weights alone, and that something else reads. Last first.
std::vector<const Node*> worth_folding(const Graph& graph);

// Copies such a node into another graph, with all that it depends on.
Value transplant(const Node& root, Graph& graph);

// The elements of one folded node.
class Constant {
 public:
  Constant(gpu::Device& device, const Node& node);

  // The names of the inputs that it is computed from.
  const std::vector<int>& sources() const { return sources_; }

  // Computes it, unless these buffers are where and what they were. Returns whether they had
  // changed.
  bool refresh(std::span<const gpu::Span> sources);
  gpu::Span data() const { return {buffer_.get(), 0, bytes_}; }

 private:
  struct Version {
    std::uint64_t address;
    std::uint64_t stamp;
    bool operator==(const Version&) const = default;
  };

  std::vector<int> sources_;
  std::uint64_t bytes_;
  gpu::BufferPtr buffer_;
  std::optional<Plan> plan_;
  SmallVector<Version> versions_;
};

// The constants of a program's plans, which share those that are equal.
class ConstantPool {
 public:
  explicit ConstantPool(gpu::Device& device) : device_(device) {}

  // Turns the nodes worth folding into further inputs of the graph, and gives those, in order.
  std::vector<std::shared_ptr<Constant>> fold(Graph& graph);

 private:
  gpu::Device& device_;
  std::unordered_map<std::uint64_t, std::weak_ptr<Constant>> constants_;  // by digest
};

}  // namespace pumice::graph
