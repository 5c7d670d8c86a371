// Runs Pumice's operators for PyTorch.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/library.h>

namespace pumice::aten {

void register_operators(torch::Library& library);

// Both on one device; any strides, broadcast and dtypes. Equal dtypes copy raw bits. Throws
// Fault::Unsupported if the GPU cannot convert.
void copy_on_device(const at::Tensor& to, const at::Tensor& from);

}  // namespace pumice::aten
