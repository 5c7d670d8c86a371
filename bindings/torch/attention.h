// Tells F.scaled_dot_product_attention when to use the fused kernel.
#pragma once

namespace torch {
class Library;
}

namespace pumice::aten {

void register_attention(torch::Library& library);

}  // namespace pumice::aten
