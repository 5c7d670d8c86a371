// The contraction primitive: a matmul whose rows, columns and K may each run over several dims.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// [batch, rows..., k...] times [batch, columns..., k...], of one dtype and with `depth` dims of K.
// Gives [batch, rows..., columns...], contiguous and widened, as `matmul` does.
Value contract(const Value& a, const Value& b, std::int64_t depth);

}  // namespace pumice::graph
