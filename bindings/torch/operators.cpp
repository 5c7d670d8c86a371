#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include "operators.h"

#include "base/error.h"

namespace pumice::aten {

void register_operators(torch::Library& /*library*/) {}

void copy_on_device(const at::Tensor& /*to*/, const at::Tensor& /*from*/) {
  fail(Fault::Unsupported, "there is no copy kernel");
}

}  // namespace pumice::aten
