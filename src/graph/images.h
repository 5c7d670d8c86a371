// Which of a plan's arrays kernels read as images, four elements to a texel.
//
// Texels run along the dim that lies innermost, so choosing a layout also chooses the packing.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace pumice::graph {

// Whether an array suits an image, provided that it is no output, and nothing overwrites it.
bool suits_image(const Node& node, const gpu::Capabilities& capabilities);

// For reports.
struct Image {
  std::string_view role;  // "weight", "folded" or "activation"
  std::string_view origin;
  DType dtype;
  Shape sizes;  // of the dims that are not 1, outermost first: the last is packed
};

// The arrays that the launches read as images. `arrays` has the node of each buffer, or null.
std::vector<Image> list_images(const Graph& graph, const kernels::Launches& launches,
                               const std::vector<const Node*>& arrays);

}  // namespace pumice::graph
