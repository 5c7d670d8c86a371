// The operators that make, resize and view tensors, none of which computes anything.
#pragma once

namespace torch {
class Library;
}

namespace pumice::aten {

void register_storage_ops(torch::Library& library);

}  // namespace pumice::aten
