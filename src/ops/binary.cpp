// Arithmetic on two operands.
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

Value add(const Value& self, const Value& other, const Value& alpha) {
  const auto sum = [](const Expr& a, const Expr& b, const Expr& scale) { return a + scale * b; };
  return elementwise(promoted(Promote::Common, {self, other}), sum, self, other, alpha);
}

const Family kBinary([](Registry& ops) {
  ops.define("add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", add)
      .casts_output = true;
});

}  // namespace
}  // namespace pumice::ops
