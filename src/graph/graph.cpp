#include "graph/graph.h"

#include <algorithm>

#include "base/error.h"
#include "graph/builder.h"

namespace pumice::graph {

std::int64_t Value::size(std::int64_t dim) const {
  const std::int64_t wrapped = wrap_dim(dim, rank());
  return rank() == 0 ? 1 : sizes()[wrapped];
}

Value Graph::add(DType dtype, Layout layout, Operation operation, Values inputs) {
  const int id = static_cast<int>(nodes_.size());
  nodes_.push_back({this, id, dtype, layout, std::move(operation), std::move(inputs)});
  return {&nodes_.back(), std::move(layout)};
}

Value Graph::input(DType dtype, const Layout& layout, int alignment, bool shadowed) {
  const Input input{input_count_++, alignment, shadowed};
  return add(dtype, Layout::contiguous({layout.end()}), input).with(layout);
}

Value Graph::parameter(int index, DType dtype) {
  return cast(add(widened(dtype), {}, Parameter{index}), dtype);
}

Value Graph::number(const Scalar& value, DType dtype) {
  return cast(add(widened(dtype), {}, Number{value}), dtype);
}

Layout Graph::output(const Value& value) {
  const bool is_own_array = is_computed(*value.node) && value.layout.is_dense() &&
                            value.numel() == value.node->layout.numel() &&
                            std::ranges::find(outputs_, value.node) == outputs_.end();
  const Value result = is_own_array ? value : copy(value);
  outputs_.push_back(result.node);
  return {result.sizes(), result.strides()};
}

void Graph::write(const Value& target, const Value& value) {
  Layout region = target.layout;
  Value source = expand(cast(value, target.dtype()), region.sizes);
  for (std::int64_t dim = 0; dim < region.rank(); ++dim) {
    if (region.sizes[dim] <= 1 || region.strides[dim] != 0) continue;
    check(source.strides()[dim] == 0 || source.numel() == 0,
          "unsupported operation: more than one element of the written-to tensor refers to a "
          "single memory location. Clone it first");
    region.sizes[dim] = source.layout.sizes[dim] = 1;
  }
  add(target.dtype(), Layout::contiguous(region.sizes), Write{target.node, region}, {source});
}

void Graph::check_fits(const Value& value, DType dtype) {
  if (const auto* number = value.node->as<Number>()) number->value.check_fits(dtype);
  if (const auto* scalar = value.node->as<Parameter>()) {
    range_checks_.push_back({scalar->index, dtype});
  }
}

}  // namespace pumice::graph
