#include "graph/images.h"

#include <algorithm>
#include <map>
#include <utility>

namespace pumice::graph {
namespace {

Shape sizes_in_memory(const Layout& layout) {
  Shape sizes;
  for (const std::int64_t dim : layout.order()) {
    if (layout.sizes[dim] > 1 && layout.strides[dim] != 0) sizes.push_back(layout.sizes[dim]);
  }
  return sizes;
}

// An input's node is flat, and only the views of it have its sizes.
std::map<const Node*, Shape> sizes_of_inputs(const Graph& graph) {
  std::map<const Node*, Shape> sizes;
  for (const Node& reader : graph.nodes()) {
    for (const Value& view : reader.inputs) {
      if (!view.node->as<Input>()) continue;
      Shape seen = sizes_in_memory(view.layout);
      if (numel(seen) == view.node->layout.numel()) sizes.try_emplace(view.node, std::move(seen));
    }
  }
  return sizes;
}

std::string_view role_of(const Node& node) {
  const auto* input = node.as<Input>();
  return input == nullptr ? "activation" : input->name < 0 ? "folded" : "weight";
}

}  // namespace

bool suits_image(const Node& node, const gpu::Capabilities& capabilities) {
  const Graph& graph = *node.graph;
  const std::uint64_t bytes = node.layout.numel() * size_of(node.dtype);
  if (!graph.passes().images || bytes == 0 || bytes > capabilities.image_bytes ||
      !is_floating(node.dtype) || size_of(node.dtype) > 4) {
    return false;
  }
  const auto* input = node.as<Input>();
  return input == nullptr ? is_computed(node) : input->is_steady && !input->shadowed;
}

std::vector<Image> list_images(const Graph& graph, const kernels::Launches& launches,
                               const std::vector<const Node*>& arrays) {
  std::vector<bool> is_listed(arrays.size());
  std::vector<Image> images;
  const std::map<const Node*, Shape> inputs = sizes_of_inputs(graph);
  for (const kernels::Launch& launch : launches.list) {
    for (const kernels::Launch::Address& address : launch.addresses) {
      if (address.texel_element == 0 || is_listed[address.buffer]) continue;
      is_listed[address.buffer] = true;
      const Node& node = *arrays[address.buffer];
      const auto input = inputs.find(&node);
      images.push_back({role_of(node), node.origin, node.dtype,
                        input != inputs.end() ? input->second : sizes_in_memory(node.layout)});
    }
  }
  return images;
}

}  // namespace pumice::graph
