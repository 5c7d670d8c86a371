#include "graph/fold.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace pumice::graph {
namespace {

// A constant may be this large, even if it is larger than the weights that it comes from.
constexpr std::int64_t kSmallBytes = 1 << 20;
// Each constant has a plan of its own, so a long chain would be planned again for every link.
constexpr std::size_t kMostFoldedNodes = 256;

std::int64_t bytes_of(const Node& node) { return node.layout.numel() * size_of(node.dtype); }

// By id: a node and all that it depends on. Empty if those are too many.
std::map<int, const Node*> ancestry(const Node& root) {
  std::map<int, const Node*> nodes{{root.id, &root}};
  // Inputs have lower ids, so walking down the map reaches each after its readers.
  for (auto entry = nodes.rbegin(); entry != nodes.rend(); ++entry) {
    for (const Value& input : entry->second->inputs) nodes[input.node->id] = input.node;
    if (nodes.size() > kMostFoldedNodes) return {};
  }
  return nodes;
}

// For each node, whether it reads nothing but weights and numbers.
std::vector<bool> find_fixed(const Graph& graph) {
  std::vector<bool> is_fixed(graph.nodes().size(), true);
  for (const Node* write : graph.writes()) is_fixed[write->as<Write>()->target->id] = false;
  for (const Node& node : graph.nodes()) {
    const auto* kernel = node.as<Kernel>();
    is_fixed[node.id] =
        is_fixed[node.id] && node.is_steady && !node.as<Write>() && !(kernel && kernel->extra) &&
        std::ranges::all_of(node.inputs,
                            [&](const Value& x) -> bool { return is_fixed[x.node->id]; });
  }
  return is_fixed;
}

bool gains_from_folding(const Node& node) {
  if (!is_computed(node) || bytes_of(node) == 0) return false;
  // Reading a weight is quicker than reading it widened, or broadcast.
  if (is_widening(node) && is_in_memory(*node.inputs[0].node)) return false;
  std::int64_t weight_bytes = 0;
  for (const auto& [id, source] : ancestry(node)) {
    if (source->as<Input>()) weight_bytes += bytes_of(*source);
  }
  return weight_bytes > 0 && (node.as<Assemble>() || node.layout.numel() <= weight_bytes) &&
         bytes_of(node) <= std::max(weight_bytes * 3 / 2, kSmallBytes);
}

}  // namespace

std::vector<const Node*> worth_folding(const Graph& graph) {
  const std::vector<bool> is_fixed = find_fixed(graph);
  std::vector<bool> is_read(is_fixed.size());
  std::vector<bool> is_root(is_fixed.size());
  for (const Node* node : graph.outputs()) is_root[node->id] = true;
  for (const Node* node : graph.writes()) is_root[node->id] = true;

  std::vector<const Node*> chosen;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (!is_read[node.id] && !is_root[node.id]) continue;
    if (!is_root[node.id] && is_fixed[node.id] && gains_from_folding(node)) {
      chosen.push_back(&node);
      continue;
    }
    for (const Value& input : node.inputs) is_read[input.node->id] = true;
    if (const auto* extra = node.as<Extra>()) is_read[extra->of->id] = true;
  }
  return chosen;
}

Value transplant(const Node& root, Graph& graph) {
  std::map<int, Node*> copies;
  for (const auto& [id, node] : ancestry(root)) {
    Values inputs;
    for (const Value& input : node->inputs)
      inputs.push_back({copies[input.node->id], input.layout});
    copies[id] = graph.add(node->dtype, node->layout, node->operation, std::move(inputs)).node;
  }
  return {copies[root.id], root.layout};
}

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
