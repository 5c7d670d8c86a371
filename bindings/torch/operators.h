// Runs Pumice's operators for PyTorch.
#pragma once

#include <ATen/core/Tensor.h>

namespace pumice::aten {

// Those of one namespace, whose schemas PyTorch must already have.
void register_operators(const char* name_space);

// Both on one device; any strides, broadcast and dtypes. Equal dtypes copy raw bits. Throws
// Fault::Unsupported if the GPU cannot convert.
void copy_on_device(const at::Tensor& to, const at::Tensor& from);

}  // namespace pumice::aten
