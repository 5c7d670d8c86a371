// torch.distributed's collectives on device tensors.
#pragma once

namespace pumice::aten {

// Each is staged through host memory into the process group's CPU backend, such as gloo.
void register_collectives();

}  // namespace pumice::aten
