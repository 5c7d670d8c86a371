#include "graph/fold.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace pumice::graph {
namespace {

// A constant may be this large, even if it is larger than the weights that it comes from.
constexpr std::int64_t kSmallBytes = 1 << 20;

std::int64_t bytes_of(const Node& node) { return node.layout.numel() * size_of(node.dtype); }

// For each node, the bytes of the weights that it reads, or kVaries if it reads anything else.
constexpr std::int64_t kVaries = -1;

std::vector<std::int64_t> weight_bytes(const Graph& graph) {
  std::vector<std::int64_t> bytes(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    std::int64_t& total = bytes[node.id];
    if (const auto* input = node.as<Input>()) {
      total = input->is_steady && !graph.is_written(node) ? bytes_of(node) : kVaries;
    }
    const auto* kernel = node.as<Kernel>();
    if (node.as<Parameter>() || node.as<Write>() || node.as<Extra>() || (kernel && kernel->extra)) {
      total = kVaries;
    }
    for (const Value& input : node.inputs) {
      const std::int64_t more = bytes[input.node->id];
      // A weight counts once for each path to it, and paths can multiply.
      total = total == kVaries || more == kVaries ? kVaries : std::min(total + more, INT64_MAX / 4);
    }
  }
  return bytes;
}

bool gains_from_folding(const Node& node, std::int64_t weight_bytes) {
  if (!is_computed(node) || weight_bytes <= 0 || bytes_of(node) == 0) return false;
  // Reading a weight is quicker than reading it widened, or broadcast.
  if (is_widening(node) && is_in_memory(*node.inputs[0].node)) return false;
  return (node.as<Assemble>() || node.layout.numel() <= weight_bytes) &&
         bytes_of(node) <= std::max(weight_bytes * 3 / 2, kSmallBytes);
}

// The nodes that depend on weights alone, and that something else reads. Last first.
std::vector<const Node*> worth_folding(const Graph& graph) {
  const std::vector<std::int64_t> weights = weight_bytes(graph);
  std::vector<bool> is_read(weights.size());
  std::vector<bool> is_root(weights.size());
  for (const Node* node : graph.outputs()) is_root[node->id] = true;
  for (const Node* node : graph.writes()) is_root[node->id] = true;

  std::vector<const Node*> chosen;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (!is_read[node.id] && !is_root[node.id]) continue;
    if (!is_root[node.id] && gains_from_folding(node, weights[node.id])) {
      chosen.push_back(&node);
      continue;
    }
    for (const Value& input : node.inputs) is_read[input.node->id] = true;
    if (const auto* extra = node.as<Extra>()) is_read[extra->of->id] = true;
  }
  return chosen;
}

// Copies a node into another graph, with all that it depends on.
Value transplant(const Node& root, Graph& graph) {
  std::map<int, Node*> copies{{root.id, nullptr}};
  // Inputs have lower ids, so walking down the map reaches each after its readers.
  for (auto entry = copies.rbegin(); entry != copies.rend(); ++entry) {
    for (const Value& input : root.graph->nodes()[entry->first].inputs) copies[input.node->id];
  }
  for (auto& [id, copy] : copies) {
    const Node& node = root.graph->nodes()[id];
    Values inputs;
    for (const Value& input : node.inputs) inputs.push_back({copies[input.node->id], input.layout});
    copy = graph.add(node.dtype, node.layout, node.operation, std::move(inputs)).node;
  }
  return {copies[root.id], root.layout};
}

}  // namespace

Constant::Constant(gpu::Device& device, const Node& node)
    : bytes_(bytes_of(node)), buffer_(device.allocate(bytes_)) {
  Graph graph;
  graph.output(transplant(node, graph));
  for (const Node* input : graph.inputs()) sources_.push_back(input->as<Input>()->name);
  plan_.emplace(device, graph);
}

bool Constant::refresh(std::span<const gpu::Span> sources) {
  SmallVector<Version> versions;
  for (const gpu::Span& source : sources) {
    if (source.size > 0) versions.push_back({source.address(), source.buffer->stamp});
  }
  if (versions == versions_) return false;
  SmallVector<gpu::Span> buffers(sources.begin(), sources.end());
  buffers.push_back(data());
  plan_->run({buffers.data(), buffers.size()}, {});
  return !std::exchange(versions_, versions).empty();
}

std::vector<std::shared_ptr<Constant>> ConstantPool::fold(Graph& graph) {
  std::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
  const std::vector<const Node*> nodes = worth_folding(graph);
  std::vector<std::shared_ptr<Constant>> folded;
  for (const Node* node : nodes) {
    std::weak_ptr<Constant>& shared = constants_[node->digest];
    folded.push_back(shared.expired() ? std::make_shared<Constant>(device_, *node) : shared.lock());
    shared = folded.back();
  }
  for (const Node* node : nodes) graph.turn_into_input(*node);
  return folded;
}

}  // namespace pumice::graph
