// The matvec primitive: a matmul with few rows or few columns.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace pumice::graph {

// As `matmul`, for factors with the same batch dims. Gives nothing unless one of them is thin.
// The other is read as it lies, with no packed copy.
std::optional<Value> thin_product(const Value& a, const Value& b);

// As `quantized_product`, for few rows and for groups whose codes are whole vectors.
Value quantized_matvec(const Value& rows, const Value& codes, const Value& scales);

// For fusion. Each workgroup of a matvec can compute input 0 for itself, sums along its rows
// included. Whether the node is one, and is quicker that way than by waiting for another launch.
bool computes_its_rows(const Node& node);

// Whether two matvecs can be one launch, with a result for each: they multiply the same rows by
// matrices that lie alike.
bool are_twins(const Node& a, const Node& b);

}  // namespace pumice::graph
