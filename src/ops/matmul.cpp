// Products of matrices and vectors.
#include "ops/matmul.h"

#include "graph/matmul.h"
#include "ops/complex.h"

namespace pumice::ops {
namespace {

void check_rank(std::string_view name, const Value& x, std::int64_t rank) {
  check(x.rank() == rank, "{} must have {} dims, got sizes {}", name, rank, x.sizes());
}

void check_matrices(const Value& a, const Value& b) {
  check_rank("the first matrix", a, 2);
  check_rank("the second matrix", b, 2);
}

void check_batches(const Value& a, const Value& b) {
  check_rank("the first batch", a, 3);
  check_rank("the second batch", b, 3);
  check(a.size(0) == b.size(0), "batch sizes differ: {} and {}", a.sizes(), b.sizes());
}

void check_inner_sizes(const Value& a, const Value& b) {
  check(a.size(-1) == b.size(-2), "inner sizes differ: {} and {}", a.sizes(), b.sizes());
}

bool equals(const Scalar& number, double value) {
  return !is_complex(number.dtype()) && number.to_double() == value;
}

Value scaled(const Value& x, const Scalar& factor) { return equals(factor, 1) ? x : x * factor; }

Value mm(const Value& self, const Value& other) {
  check_matrices(self, other);
  return matrix_product(self, other);
}

Value addmm(const Value& self, const Value& a, const Value& b, const Scalar& beta,
            const Scalar& alpha) {
  check_matrices(a, b);
  return matrix_product(a, b, self, beta, alpha);
}

Value bmm(const Value& self, const Value& other) {
  check_batches(self, other);
  return matrix_product(self, other);
}

Value baddbmm(const Value& self, const Value& a, const Value& b, const Scalar& beta,
              const Scalar& alpha) {
  check_batches(a, b);
  return matrix_product(a, b, self, beta, alpha);
}

// The sum over the batch is part of one longer K.
Value addbmm(const Value& self, const Value& a, const Value& b, const Scalar& beta,
             const Scalar& alpha) {
  check_batches(a, b);
  check_inner_sizes(a, b);
  const std::int64_t depth = b.size(0) * b.size(1);
  return matrix_product(reshape(transpose(a, 0, 1), {a.size(1), depth}),
                        reshape(b, {depth, b.size(2)}), self, beta, alpha);
}

// As a row times the transposed matrix, so that a vector to add broadcasts as it is.
Value matrix_vector(const Value& matrix, const Value& vector, const std::optional<Value>& addend,
                    const Scalar& beta, const Scalar& alpha) {
  check_rank("the matrix", matrix, 2);
  check_rank("the vector", vector, 1);
  check(matrix.size(1) == vector.size(0), "inner sizes differ: {} and {}", matrix.sizes(),
        vector.sizes());
  const Value row = unsqueeze(vector, 0);
  return select(matrix_product(row, transpose(matrix, 0, 1), addend, beta, alpha), 0, 0);
}

Value mv(const Value& self, const Value& vector) { return matrix_vector(self, vector, {}, 1, 1); }

Value addmv(const Value& self, const Value& matrix, const Value& vector, const Scalar& beta,
            const Scalar& alpha) {
  check(self.rank() <= 1, "can only add a vector, got sizes {}", self.sizes());
  return matrix_vector(matrix, vector, self, beta, alpha);
}

Value dot(const Value& self, const Value& other) {
  check_rank("the first vector", self, 1);
  check_rank("the second vector", other, 1);
  check(self.sizes() == other.sizes(), "sizes differ: {} and {}", self.sizes(), other.sizes());
  return select(mv(unsqueeze(self, 0), other), 0, 0);
}

const Family kMatmul([](Registry& ops) {
  ops.define("mm(Tensor self, Tensor mat2) -> Tensor", mm);
  ops.define("bmm(Tensor self, Tensor mat2) -> Tensor", bmm);
  ops.define("mv(Tensor self, Tensor vec) -> Tensor", mv);
  ops.define("dot(Tensor self, Tensor tensor) -> Tensor", dot);
  ops.define("vdot(Tensor self, Tensor other) -> Tensor",
             [](const Value& self, const Value& other) { return dot(conjugated(self), other); });
  ops.define(
      "addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
      addmm);
  ops.define(
      "baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> "
      "Tensor",
      baddbmm);
  ops.define(
      "addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> "
      "Tensor",
      addbmm);
  ops.define(
      "addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
      addmv);
});

}  // namespace

Value matrix_product(const Value& a, const Value& b, const std::optional<Value>& addend,
                     const Scalar& beta, const Scalar& alpha) {
  const DType dtype = a.dtype();
  check(b.dtype() == dtype, "the factors' dtypes differ: {} and {}", dtype, b.dtype());
  check_inner_sizes(a, b);
  check(dtype != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  Value result = is_complex(dtype) ? complex_matmul(a, b) : matmul(a, b);
  // As in BLAS, a term that is scaled by zero is not read, so that its NaNs do not spread.
  const bool skips_product = equals(alpha, 0) || a.size(-1) == 0;
  result =
      skips_product ? full(a.graph(), result.sizes(), 0, result.dtype()) : scaled(result, alpha);
  if (addend) {
    check(addend->dtype() == dtype, "the addend is {}, and the factors are {}", addend->dtype(),
          dtype);
    const Value term = expand(*addend, result.sizes());
    if (!equals(beta, 0)) result = result + scaled(widen(term), beta);
  }
  return contiguous(cast(result, dtype));
}

}  // namespace pumice::ops
