// The operators of the `pumice::` namespace, which PyTorch learns from their schemas.
#pragma once

namespace pumice::aten {

// Needs no device, so that a model which calls them can be traced anywhere.
void define_own_operators();

}  // namespace pumice::aten
