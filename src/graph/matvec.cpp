#include "graph/matvec.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/matmul.h"
#include "kernels/matvec/matvec.h"

namespace pumice::graph {
namespace {

class Matvec final : public Primitive {
 public:
  explicit Matvec(bool is_quantized = false) : is_quantized_(is_quantized) {}

  void describe(Hasher& hasher) const override { hasher << "matvec" << is_quantized_; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::Matvec matvec{.rows = inputs[0], .result = outputs[0]};
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      kernels::Matrix& matrix = matvec.matrices.emplace_back(inputs[i]);
      if (is_quantized_) matrix.scales = inputs[++i];
    }
    kernels::plan_matvec(launches, matvec);
  }

 private:
  bool is_quantized_;
};

bool is_matvec(const Node& node) {
  const auto* kernel = node.as<Kernel>();
  return kernel != nullptr && dynamic_cast<const Matvec*>(kernel->primitive.get()) != nullptr;
}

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

Value quantized_matvec(const Value& rows, const Value& codes, const Value& scales) {
  return kernel(std::make_shared<Matvec>(true), {rows, codes, scales}, DType::Float32,
                Layout::contiguous({rows.size(0), codes.size(0)}));
}

bool computes_its_rows(const Node& node) {
  if (!is_matvec(node) || node.dtype != DType::Float32) return false;
  // The work is redone for every few columns. It hides behind the loads of the matrix, unless there
  // is a lot of it.
  constexpr std::int64_t kLongestRow = 1 << 13;
  constexpr std::int64_t kMostElementsOfSeveral = 1 << 12;
  const std::int64_t count = row_count(node.inputs[0], node.inputs[1]);
  return count * node.inputs[0].size(-1) <= (count == 1 ? kLongestRow : kMostElementsOfSeveral);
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
