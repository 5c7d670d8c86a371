// Copies to, from and between devices, for any dtypes and strides.
#pragma once

#include <ATen/core/TensorBase.h>

namespace torch {
class Library;
}

namespace pumice::aten {

// These move the bytes of the device tensor's whole span, gaps included. The host tensor must have
// the same dtype, sizes and strides.
void upload_span(const at::TensorBase& to, const at::TensorBase& from);
void download_span(const at::TensorBase& to, const at::TensorBase& from);

void register_copies(torch::Library& library);

}  // namespace pumice::aten
