// Groups a graph's nodes into kernels.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/site.h"

namespace pumice::graph {

// One kernel's worth of nodes: a map, a row program, or a primitive with what fused into it.
struct Step {
  int position;           // the id of its last node
  Site site;              // what it stores
  bool has_rows = false;  // the site's origins are kRow and kColumn
  bool scatters = false;  // it stores by computed indices, which only a map can
  std::vector<kernels::Reduction> reductions{};
  const Primitive* primitive = nullptr;
  std::deque<Site> inputs{};  // of the primitive
  std::optional<Site> extra{};
  // The primitive's node, and a second whose elements are result 1, as matvec.h allows.
  SmallVector<const Node*, 2> kernels{};
};

// The steps that compute the graph's outputs and writes, in an order in which they can run.
std::deque<Step> fuse(const Graph& graph);

}  // namespace pumice::graph
