#include "graph/matmul.h"

#include <algorithm>

#include "graph/bounds.h"
#include "graph/builder.h"
#include "graph/matvec.h"
#include "kernels/matmul/extend.h"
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

class Extension final : public Primitive {
 public:
  void describe(Hasher& hasher) const override { hasher << "extension"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_extension(launches, inputs[0], outputs[0]);
  }
};

Shape batch_of(const Value& x) { return {x.sizes().begin(), x.sizes().end() - 2}; }

Shape matrices(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

bool has_whole_chunks(const Value& x, std::int64_t along) {
  const int vector = kernels::vector_length(x.dtype());
  const auto* input = x.node->as<Input>();
  if (input != nullptr && input->alignment < kernels::kVectorBytes) return false;
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim != along && x.size(dim) > 1 && x.strides()[dim] % vector != 0) return false;
  }
  return x.strides()[along] == 1 && x.size(along) % vector == 0 && x.layout.offset % vector == 0;
}

// Loading single 16-bit elements slows a product several times over. So a large one first copies a
// factor whose lines are not whole chunks, if each element meets `reuse` others.
Value aligned(const Value& x, std::int64_t reuse) {
  constexpr std::int64_t kLeastReuse = 128;
  constexpr std::int64_t kLeastProducts = 1 << 26;
  if (size_of(x.dtype()) > 2 || reuse < kLeastReuse || x.numel() < kLeastProducts / reuse ||
      x.layout.is_expanded()) {
    return x;
  }
  Dims order = all_dims(x.rank());
  if (std::abs(x.strides()[x.rank() - 2]) < std::abs(x.strides().back())) {
    std::iter_swap(order.end() - 2, order.end() - 1);
  }
  return has_whole_chunks(x, order.back()) ? x : in_whole_chunks(x, order);
}

}  // namespace

Value in_whole_chunks(const Value& x, const Dims& order) {
  const std::int64_t dim = order.back();
  Shape sizes = x.sizes();
  sizes[dim] = round_up(sizes[dim], kernels::vector_length(x.dtype()));
  if (sizes == x.sizes()) return copy(x, order);
  const Value lines = kernel(std::make_shared<Extension>(), {permute(x, order)}, widened(x.dtype()),
                             Layout::contiguous(pick(sizes, order)));
  return cast(lines, x.dtype()).with(Layout::dense(sizes, order));
}

Value transpose_last(const Value& x) { return transpose(x, x.rank() - 2, x.rank() - 1); }

Value as_factor(const Value& x) { return is_floating(x.dtype()) ? x : widen(x); }

Value matmul(const Value& a, const Value& b) {
  check_agreement({b.size(-2)}, {a.size(-1)});
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const Shape sizes = matrices(batch, a.size(-2), b.size(-1));
  const DType dtype = widened(a.dtype());
  if (a.size(-1) == 0) return copy(full(a.graph(), sizes, 0, dtype), all_dims(std::ssize(sizes)));
  // An outer product is a map, and fuses like one.
  if (a.size(-1) == 1) return contiguous(expand(widen(a) * widen(b), sizes));
  const auto factor = [&](const Value& x) {
    return expand(as_factor(x), matrices(batch, x.size(-2), x.size(-1)));
  };
  if (std::optional<Value> thin = thin_product(factor(a), factor(b))) return *thin;
  const Value right = transpose_last(packed(transpose_last(b), all_dims(b.rank())));
  return kernel(std::make_shared<Matmul>(),
                {factor(aligned(a, b.size(-1))), factor(aligned(right, a.size(-2)))}, dtype,
                Layout::contiguous(sizes));
}

}  // namespace pumice::graph
