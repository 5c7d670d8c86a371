#include "graph/places.h"

#include <cstdlib>
#include <ranges>

#include "base/error.h"
#include "graph/builder.h"

namespace pumice::graph {
namespace {

bool may_overlap_itself(const Layout& layout) {
  std::int64_t span = 1;
  for (const Dims order = layout.order(); const std::int64_t dim : std::views::reverse(order)) {
    if (layout.sizes[dim] == 1) continue;
    if (layout.strides[dim] < span) return true;
    span += (layout.sizes[dim] - 1) * layout.strides[dim];
  }
  return false;
}

// An update makes a new version of the whole node. Only in eager mode does it then overwrite the
// old one through a view with gaps, so a program copies the view instead, which is smaller.
Value updatable(const Value& x) {
  const bool is_whole = x.numel() == x.node->layout.numel();
  const bool is_eager = !x.graph().on_write;
  return (is_whole || is_eager) && !may_overlap_itself(x.layout) ? x : copy(x);
}

}  // namespace

Places Places::across(const Shape& array, const Dims& dims, Values indices, std::int64_t first,
                      bool wraps) {
  Shape list;
  for (const Value& index : indices) list = broadcast_shapes(list, index.sizes());
  Shape sizes = pick(array, other_dims(dims, std::ssize(array)));
  const std::int64_t after = std::ssize(sizes) - first;
  sizes.insert(sizes.begin() + first, list.begin(), list.end());
  for (Value& index : indices) {
    for (std::int64_t i = 0; i < after; ++i) index = unsqueeze(index, index.rank());
    index = expand(index, sizes);
  }
  return {dims, std::move(indices), sizes, first, std::ssize(list), wraps};
}

Places Places::along(std::int64_t dim, const Value& index) {
  return {{dim}, {index}, index.sizes(), dim, 1, false};
}

Layout Places::start(const Value& array) const {
  Strides strides = pick(array.strides(), other_dims(dims, array.rank()));
  strides.insert(strides.begin() + first, list_rank, 0);
  return {sizes, strides, array.layout.offset};
}

Gather Places::steps(const Value& array) const {
  Gather gather{.wraps = wraps};
  for (const std::int64_t dim : dims) {
    check(array.size(dim) > 0 || numel(sizes) == 0, Fault::Index, "cannot index a dim of size 0");
    gather.steps.push_back({array.size(dim), array.strides()[dim]});
  }
  return gather;
}

Dims Places::list() const {
  Dims list = all_dims(list_rank);
  for (std::int64_t& dim : list) dim += first;
  return list;
}

Value take_at(const Value& x, const Places& places) {
  return gather(x.with(places.start(x)), places.indices, places.steps(x));
}

Value put_at(const Value& x, const Places& places, const Value& values) {
  const Value base = updatable(x);
  const Value spread = expand(values, places.sizes);
  if (spread.numel() == 0) return copy(x);
  return update(base, places.start(base), spread, places.indices, places.steps(base));
}

Value put_in(const Value& x, const std::function<Layout(const Value&)>& region,
             const Value& values) {
  const Value base = updatable(x);
  return update(base, region(base), values);
}

}  // namespace pumice::graph
