#include "graph/matvec.h"

#include <algorithm>

#include "graph/builder.h"
#include "kernels/matvec/matvec.h"

namespace pumice::graph {
namespace {

class Matvec final : public Primitive {
 public:
  void describe(Hasher& hasher) const override { hasher << "matvec"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::Matvec matvec{.rows = inputs[0], .result = outputs[0]};
    for (const kernels::Body& elements : inputs.subspan(1)) matvec.matrices.push_back({elements});
    kernels::plan_matvec(launches, matvec);
  }
};

bool is_matvec(const Node& node) {
  const auto* kernel = node.as<Kernel>();
  return kernel != nullptr && dynamic_cast<const Matvec*>(kernel->primitive.get()) != nullptr;
}

Value transpose_last(const Value& x) { return transpose(x, x.rank() - 2, x.rank() - 1); }

// How many rows meet each element of the matrix.
std::int64_t row_count(const Value& rows, const Value& matrix) {
  std::int64_t count = rows.size(-2);
  for (std::int64_t dim = 0; dim < rows.rank() - 2; ++dim) {
    if (matrix.strides()[dim] == 0) count *= rows.size(dim);
  }
  return count;
}

}  // namespace

std::optional<Value> thin_product(const Value& a, const Value& b) {
  const Value columns = transpose_last(b);
  const std::int64_t m = row_count(a, columns);
  const std::int64_t n = row_count(columns, a);
  if (std::min(m, n) > kernels::kFewRows) return std::nullopt;
  Shape sizes = a.sizes();
  sizes.back() = b.size(-1);
  const Value result{.layout = Layout::contiguous(sizes)};
  const auto product = [&](const Value& rows, const Value& matrix, const Layout& layout) {
    return kernel(std::make_shared<Matvec>(), {rows, matrix}, widened(a.dtype()), layout);
  };
  if (m <= n) return product(a, columns, result.layout);
  return transpose_last(product(columns, a, transpose_last(result).layout));
}

bool computes_its_rows(const Node& node) {
  if (!is_matvec(node) || node.dtype != DType::Float32) return false;
  // The work is redone for every few columns. It hides behind the loads of the matrix, unless there
  // are several rows and the matrix is large.
  constexpr std::int64_t kLongestRow = 1 << 15;
  constexpr std::int64_t kMostProducts = 1 << 24;
  const Value& rows = node.inputs[0];
  return rows.size(-1) <= kLongestRow && (row_count(rows, node.inputs[1]) == 1 ||
                                          node.layout.numel() * rows.size(-1) <= kMostProducts);
}

bool are_twins(const Node& a, const Node& b) {
  const auto lie_alike = [](const Value& x, const Value& y) {
    return x.dtype() == y.dtype() && x.sizes() == y.sizes() && x.strides() == y.strides();
  };
  return is_matvec(a) && is_matvec(b) && a.layout == b.layout &&
         a.inputs[0].node == b.inputs[0].node && a.inputs[0].layout == b.inputs[0].layout &&
         std::ranges::equal(a.inputs, b.inputs, lie_alike);
}

}  // namespace pumice::graph
