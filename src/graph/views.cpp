#include "graph/views.h"

#include <utility>

#include "base/error.h"
#include "graph/bounds.h"

namespace pumice::graph {
namespace {

// An operator that forgets to check a rank must not index past the sizes.
void check_has_dim(std::int64_t dim, std::int64_t rank) {
  check(0 <= dim && dim < rank, "{}: there is no dim {} among {}", kOutOfBounds, dim, rank);
}

}  // namespace

Value expand(const Value& x, const Shape& sizes) { return x.with(x.layout.expanded(sizes)); }

Value permute(const Value& x, const Dims& dims) {
  for (const std::int64_t dim : dims) check_has_dim(dim, x.rank());
  return x.with(x.layout.permuted(dims));
}

Value transpose(const Value& x, std::int64_t a, std::int64_t b) {
  if (a == b) return x;
  for (const std::int64_t dim : {a, b}) check_has_dim(dim, x.rank());
  Dims dims = all_dims(x.rank());
  std::swap(dims[a], dims[b]);
  return permute(x, dims);
}

Value narrow(const Value& x, std::int64_t dim, std::int64_t start, std::int64_t count,
             std::int64_t step) {
  check_has_dim(dim, x.rank());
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
  check_has_dim(dim, x.rank() + 1);
  Layout layout = x.layout;
  const std::int64_t stride = dim < x.rank() ? layout.sizes[dim] * layout.strides[dim] : 1;
  layout.sizes.insert(layout.sizes.begin() + dim, 1);
  layout.strides.insert(layout.strides.begin() + dim, stride);
  return x.with(std::move(layout));
}

}  // namespace pumice::graph
