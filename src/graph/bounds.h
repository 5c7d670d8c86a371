// The checks that keep kernels inside their tensors, whatever an operator has overlooked.
//
// A kernel reaches memory only through the views of its node, so every node passes here.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace pumice::graph {

// In the message of each error that means an operator's own checks have a gap.
inline constexpr std::string_view kOutOfBounds = "a kernel would reach outside a tensor";

// Throws if the value passes the limit on elements, or lies outside its node.
void check_bounds(const Value& value);

// The same for all that a node reads and writes, wherever its indices may lead.
void check_bounds(const Node& node);

// Before making a value for each piece, when their number comes from a size.
void check_pieces(std::int64_t count);

// For a primitive that takes the coordinates in one input from the sizes of another.
void check_agreement(const Shape& sizes, const Shape& expected);

}  // namespace pumice::graph
