#include "kernels/body.h"

namespace pumice::kernels {

Body Body::reading(const Shape& sizes, const Operand& source) {
  return {.sizes = sizes,
          .origins = all_dims(std::ssize(sizes)),
          .operands = {source},
          .values = {Expr::argument(0, source.dtype)}};
}

Body Body::writing(const Shape& sizes, const Operand& target) {
  const DType dtype = widened(target.dtype);
  return {.sizes = sizes,
          .origins = all_dims(std::ssize(sizes)),
          .operands = {{Operand::Kind::Result, dtype, 0, Strides(sizes.size(), 0)}},
          .results = {dtype},
          .stores = {{target, cast(Expr::argument(0, dtype), target.dtype)}}};
}

Dims Body::dims_of(const Dims& logical) const {
  Dims dims;
  for (const std::int64_t origin : logical) {
    for (std::int64_t dim = 0; dim < rank(); ++dim) {
      if (origins[dim] == origin) dims.push_back(dim);
    }
  }
  return dims;
}

std::vector<bool> Body::used_operands() const {
  std::vector<bool> used(operands.size());
  const auto mark = [&](int index) { used[index] = true; };
  const auto mark_lookups = [&](const Operand& operand) {
    for (const Lookup& lookup : operand.lookups) for_each_argument(lookup.index, mark);
  };
  for (const Expr& value : values) for_each_argument(value, mark);
  for (const Store& store : stores) {
    for_each_argument(store.value, mark);
    mark_lookups(store.target);
  }
  for (std::size_t i = operands.size(); i-- > 0;) {
    if (used[i]) mark_lookups(operands[i]);
  }
  return used;
}

}  // namespace pumice::kernels
