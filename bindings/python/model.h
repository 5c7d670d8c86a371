// Models from files, for pumice.load and pumice.export.
#pragma once

#include <nanobind/nanobind.h>

namespace pumice::python {

void bind_model(nanobind::module_& module);

}  // namespace pumice::python
