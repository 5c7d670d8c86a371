// ATen's operators on lists of tensors.
#pragma once

namespace torch {
class Library;
}

namespace pumice::aten {

// Each `_foreach_` overload whose plain operator has a kernel.
void register_foreach(torch::Library& library);

// The fused optimizers, and what GradScaler calls.
void register_optimizers(torch::Library& library);

}  // namespace pumice::aten
