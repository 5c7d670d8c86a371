// Copies and fills.
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Value copy_into(const Value& self, const Value& source, Unused /*non_blocking*/) {
  return expand(cast(source, self.dtype()), self.sizes());
}

Value fill(const Value& self, const Value& value) {
  check(value.rank() == 0, "the value must have no dims, got sizes {}", value.sizes());
  self.graph().check_fits(value, self.dtype());
  return copy_into(self, value, {});
}

const Family kCopies([](Registry& ops) {
  ops.define("copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor", copy_into);
  ops.define("fill.Scalar(Tensor self, Scalar value) -> Tensor", fill);
  ops.define("fill.Tensor(Tensor self, Tensor value) -> Tensor", fill);
  ops.define("zero(Tensor self) -> Tensor",
             [](const Value& self) { return full(self.graph(), self.sizes(), 0, self.dtype()); });
});

}  // namespace
}  // namespace pumice::ops
