#include "autocast.h"

// This one header brings in all of ATen, so keep other code out of this file.
#include <ATen/autocast_mode.h>

#include "library.h"

namespace pumice::aten {

void register_autocast() {
  open_library("_", c10::DispatchKey::AutocastPrivateUse1)
      .fallback(torch::CppFunction::makeFallthrough());

  // PyTorch's macros expect both the namespace and the name `m`.
  using namespace at;
  torch::Library& m = open_library("aten", c10::DispatchKey::AutocastPrivateUse1);

#define LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define FLOAT32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define FLOAT32_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(LOWER_PRECISION)
  AT_FORALL_FP32(FLOAT32)
  AT_FORALL_FP32_SET_OPT_DTYPE(FLOAT32_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(WIDEST)
  FLOAT32(binary_cross_entropy)  // as on the CPU; CUDA refuses it
}

}  // namespace pumice::aten
