// Registration with PyTorch's dispatcher, for the life of the process.
#pragma once

#include <torch/library.h>

namespace pumice::aten {

// Never freed, since a library takes its kernels with it. The namespace "_" is for fallbacks.
inline torch::Library& open_library(const char* name_space, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__, __LINE__);
}

}  // namespace pumice::aten
