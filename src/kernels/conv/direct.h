// Convolution of small groups, depthwise above all, which is no product of matrices.
#pragma once

#include "kernels/conv/conv.h"

namespace pumice::kernels {

void plan_direct(Launches& launches, const Convolution& convolution);

}  // namespace pumice::kernels
