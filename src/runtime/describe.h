// Writes the values that come into a segment as its signature.
#pragma once

#include <vector>

#include "runtime/executable.h"
#include "runtime/script.h"
#include "runtime/signature.h"

namespace pumice::runtime {

// Null stands for None.
using InputValues = std::vector<const Input*>;

// `values` are those of `refs`, in the form that Lowering expects. Unless it `trusts_weights`, they
// count as ordinary inputs.
void describe(const Script& script, const std::vector<Ref>& refs, const InputValues& values,
              bool trusts_weights, Signature& signature);

bool is_weight(const Script& script, Ref ref);

// The tensor that a layout sees from the start of `base`.
Tensor tensor_in(const gpu::Span& base, DType dtype, const Layout& layout);

}  // namespace pumice::runtime
