#include "graph/contract.h"

#include "graph/bounds.h"
#include "graph/builder.h"
#include "graph/matmul.h"
#include "kernels/matmul/product.h"

namespace pumice::graph {
namespace {

Dims dims_between(std::int64_t first, std::int64_t end) { return other_dims(all_dims(first), end); }

class Contraction final : public Primitive {
 public:
  explicit Contraction(std::int64_t depth) : depth_(depth) {}

  void describe(Hasher& hasher) const override { hasher << "contraction" << depth_; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    const kernels::Body& result = outputs[0];
    const kernels::Factor a = factor(inputs[0]);
    const kernels::Factor b = factor(inputs[1]);
    const std::int64_t first_column = 1 + std::ssize(a.axes[1]);
    const Dims columns = dims_between(first_column, first_column + std::ssize(b.axes[1]));
    kernels::plan_product(launches, {.factors = {a, b},
                                     .k = a.body.extent(a.axes[2]),
                                     .result = result,
                                     .result_axes = {result.dims_of({0}), result.dims_of(a.axes[1]),
                                                     result.dims_of(columns)}});
  }

 private:
  kernels::Factor factor(const kernels::Body& body) const {
    const std::int64_t first = body.rank() - depth_;
    return {body, {{0}, dims_between(1, first), dims_between(first, body.rank())}};
  }

  std::int64_t depth_;
};

}  // namespace

Value contract(const Value& a, const Value& b, std::int64_t depth) {
  const auto shared = [&](const Value& x) {
    return pick(x.sizes(), other_dims(dims_between(1, x.rank() - depth), x.rank()));
  };
  check_agreement(shared(b), shared(a));
  Shape sizes(a.sizes().begin(), a.sizes().end() - depth);
  sizes.insert(sizes.end(), b.sizes().begin() + 1, b.sizes().end() - depth);
  const DType dtype = widened(a.dtype());
  if (a.numel() == 0) return copy(full(a.graph(), sizes, 0, dtype), all_dims(std::ssize(sizes)));
  return kernel(std::make_shared<Contraction>(depth), {as_factor(a), as_factor(b)}, dtype,
                Layout::contiguous(sizes));
}

}  // namespace pumice::graph
