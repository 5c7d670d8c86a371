// PyTorch makes a graph functional by wrapping each op outside ATen that writes its arguments in
// `auto_functionalized_v2`. Such an instruction names the op itself, and has the wrapper's
// arguments: `_all_bases`, and for each written argument which base it views, and how. Its results
// are the op's, or one None, and then a written copy of each base.
#pragma once

#include <vector>

#include "ops/schema.h"
#include "runtime/program.h"

namespace pumice::runtime {

bool is_wrapped(const Instruction& instruction);

// Clones, views of them, and the op. New values are numbered from `spare`, which this advances.
std::vector<Instruction> unwrap(const Instruction& wrapped, const ops::Schema& schema, int& spare);

}  // namespace pumice::runtime
