// Device times for torch.autograd.profiler, taken by waiting for the device around each operator.
#pragma once

namespace pumice::aten {

void register_profiler();

}  // namespace pumice::aten
