#include "graph/views.h"

#include <utility>

namespace pumice::graph {

Value expand(const Value& x, const Shape& sizes) { return x.with(x.layout.expanded(sizes)); }

Value permute(const Value& x, const Dims& dims) { return x.with(x.layout.permuted(dims)); }

Value transpose(const Value& x, std::int64_t a, std::int64_t b) {
  Dims dims = all_dims(x.rank());
  if (a != b) std::swap(dims[a], dims[b]);
  return permute(x, dims);
}

Value narrow(const Value& x, std::int64_t dim, std::int64_t start, std::int64_t count,
             std::int64_t step) {
  Layout layout = x.layout;
  layout.offset += start * layout.strides[dim];
  layout.sizes[dim] = count;
  // A step that is never taken may be large enough to overflow.
  if (count > 1) layout.strides[dim] *= step;
  return x.with(std::move(layout));
}

Value select(const Value& x, std::int64_t dim, std::int64_t index) {
  return permute(narrow(x, dim, index, 1), other_dims({dim}, x.rank()));
}

Value unsqueeze(const Value& x, std::int64_t dim) {
  Layout layout = x.layout;
  const std::int64_t stride = dim < x.rank() ? layout.sizes[dim] * layout.strides[dim] : 1;
  layout.sizes.insert(layout.sizes.begin() + dim, 1);
  layout.strides.insert(layout.strides.begin() + dim, stride);
  return x.with(std::move(layout));
}

}  // namespace pumice::graph
