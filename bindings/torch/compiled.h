// The programs of torch.compile: built from Python's lists, and called on tensors.
#pragma once

#include <nanobind/nanobind.h>

namespace pumice::aten {

// Adds Ref, Compiled and is_supported.
void bind_compiled(nanobind::module_& module);

}  // namespace pumice::aten
