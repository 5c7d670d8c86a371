// Operators that read by a tensor of indices. Each is one gather.
#include "ops/indices.h"

namespace pumice::ops {
namespace {

Value index_select(const Value& self, std::int64_t dim, const Value& index) {
  const Places places = slices_at(self, wrap_dim(dim, self.rank()), index);
  if (self.rank() > 0) return take_at(self, places);
  check(index.numel() == 1, "a 0-d tensor takes one index, got {}", index.numel());
  return reshape(take_at(at_least_1d(self), places), {});
}

Value embedding(const Value& weight, const Value& indices, Unused /*padding_idx*/,
                Unused /*scale_grad_by_freq*/, Unused /*sparse*/) {
  check(weight.rank() == 2, "the weight must have 2 dims, got sizes {}", weight.sizes());
  check_index_dtype(indices);
  return take_at(weight, Places::across(weight.sizes(), {0}, {indices}, 0, false));
}

Value gather_along(const Value& self, std::int64_t dim, const Value& index, Unused /*sparse*/) {
  dim = wrap_dim(dim, self.rank());
  if (index.numel() == 0) return full(self.graph(), index.sizes(), 0, self.dtype());
  return reshape(take_at(at_least_1d(self), places_along(self, dim, index)), index.sizes());
}

Value index(const Value& self, const IndexList& list) {
  return take_at(self, listed_places(self, list));
}

Value take(const Value& self, const Value& index) {
  check(index.dtype() == DType::Int64, "indices must be int64, got {}", index.dtype());
  return take_at(flattened(self), Places::across({self.numel()}, {0}, {index}, 0, true));
}

Value take_along_dim(const Value& self, const Value& indices, std::optional<std::int64_t> along) {
  check(indices.dtype() == DType::Int64, "indices must be int64, got {}", indices.dtype());
  if (!along) return gather_along(flattened(self), 0, flattened(indices), {});
  check(indices.rank() == self.rank(), "the index {} and the input {} differ in rank",
        indices.sizes(), self.sizes());
  const std::int64_t dim = wrap_dim(*along, self.rank());
  Shape array = at_least_1d(self).sizes();
  Shape sizes = at_least_1d(indices).sizes();
  for (const std::int64_t other : other_dims({dim}, std::ssize(array))) {
    array[other] = sizes[other] = broadcast_shapes({array[other]}, {sizes[other]})[0];
  }
  Places places = Places::along(dim, expand(indices, sizes));
  places.wraps = true;
  return reshape(take_at(expand(self, array), places), self.rank() > 0 ? sizes : Shape());
}

const Family kIndexing([](Registry& ops) {
  ops.define("index_select(Tensor self, int dim, Tensor index) -> Tensor", index_select);
  ops.define(
      "embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, "
      "bool scale_grad_by_freq=False, bool sparse=False) -> Tensor",
      embedding);
  ops.define("gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
             gather_along);
  ops.define("index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", index);
  ops.define("_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", index);
  ops.define("take(Tensor self, Tensor index) -> Tensor", take);
  ops.define("take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
             take_along_dim);
});

}  // namespace
}  // namespace pumice::ops
