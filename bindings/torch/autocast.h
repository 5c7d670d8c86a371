// Mixed precision under torch.autocast("vulkan"), by the same rules as on CUDA.
#pragma once

namespace pumice::aten {

void register_autocast();

}  // namespace pumice::aten
