#include "graph/matmul.h"

#include "graph/builder.h"
#include "graph/matvec.h"
#include "kernels/matmul/matmul.h"

namespace pumice::graph {
namespace {

class Matmul final : public Primitive {
 public:
  void describe(Hasher& hasher) const override { hasher << "matmul"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_product(launches, kernels::matmul_product(inputs[0], inputs[1], outputs[0]));
  }
};

Shape batch_of(const Value& x) { return {x.sizes().begin(), x.sizes().end() - 2}; }

Value transpose_last(const Value& x) { return transpose(x, x.rank() - 2, x.rank() - 1); }

Shape matrices(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

}  // namespace

Value as_factor(const Value& x) { return is_floating(x.dtype()) ? x : widen(x); }

Value matmul(const Value& a, const Value& b) {
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const Shape sizes = matrices(batch, a.size(-2), b.size(-1));
  const DType dtype = widened(a.dtype());
  if (a.size(-1) == 0) return copy(full(a.graph(), sizes, 0, dtype), all_dims(std::ssize(sizes)));
  const auto factor = [&](const Value& x) {
    return expand(as_factor(x), matrices(batch, x.size(-2), x.size(-1)));
  };
  if (std::optional<Value> thin = thin_product(factor(a), factor(b))) return *thin;
  return kernel(std::make_shared<Matmul>(),
                {factor(a), factor(transpose_last(packed(transpose_last(b), all_dims(b.rank()))))},
                dtype, Layout::contiguous(sizes));
}

}  // namespace pumice::graph
