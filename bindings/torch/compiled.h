// The programs of torch.compile: built from Python's lists, and called on tensors. A loaded model
// is called on device tensors in the same way.
#pragma once

#include <nanobind/nanobind.h>

namespace pumice::aten {

// Adds Compiled, and what it takes to build and guard one.
void bind_compiled(nanobind::module_& module);

}  // namespace pumice::aten
