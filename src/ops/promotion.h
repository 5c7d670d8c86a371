// The dtype in which an operator combines its operands.
#pragma once

#include "graph/graph.h"

namespace pumice::ops {

// torch.result_type. Tensors with dims outrank 0-d ones, which outrank numbers, but a higher
// category wins from any rank.
DType result_type(const graph::Values& operands);

}  // namespace pumice::ops
