#include "ops/linear.h"

#include <utility>

#include "ops/matmul.h"

namespace pumice::ops {
namespace {

// With one matrix on the right, all the rows on the left make one product.
Value times_matrix(const Value& rows, const Value& matrix, const std::optional<Value>& addend) {
  Shape sizes = rows.sizes();
  const std::int64_t inner = std::exchange(sizes.back(), 1);
  const Value flat = reshape(rows, {numel(sizes), inner});
  sizes.back() = matrix.size(1);
  if (!addend || addend->rank() <= 1) return reshape(matrix_product(flat, matrix, addend), sizes);
  const Value term = reshape(expand(*addend, sizes), {flat.size(0), sizes.back()});
  return reshape(matrix_product(flat, matrix, term), sizes);
}

Value matmul_any_rank(const Value& self, const Value& other) {
  check(self.rank() > 0 && other.rank() > 0, "needs at least 1 dim each, got sizes {} and {}",
        self.sizes(), other.sizes());
  if (other.rank() == 1) {
    const Value column = matmul_any_rank(self, unsqueeze(other, 1));
    return select(column, column.rank() - 1, 0);
  }
  if (other.rank() == 2) return times_matrix(self, other, {});
  if (self.rank() > 1) return matrix_product(self, other);
  return select(matrix_product(unsqueeze(self, 0), other), other.rank() - 2, 0);
}

const Family kLinear([](Registry& ops) {
  ops.define("matmul(Tensor self, Tensor other) -> Tensor", matmul_any_rank);
  ops.define("linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", linear);
});

}  // namespace

Value linear(const Value& input, const Value& weight, const std::optional<Value>& bias) {
  check(input.rank() > 0 && (weight.rank() == 1 || weight.rank() == 2),
        "cannot apply a weight of sizes {} to an input of sizes {}", weight.sizes(), input.sizes());
  if (weight.rank() == 2) return times_matrix(input, transpose(weight, 0, 1), bias);
  return select(linear(input, unsqueeze(weight, 0), bias), input.rank() - 1, 0);
}

}  // namespace pumice::ops
