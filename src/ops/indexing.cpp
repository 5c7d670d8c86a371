// Operators that read by a tensor of indices. Each is one gather.
#include <algorithm>

#include "ops/nonzero.h"

namespace pumice::ops {
namespace {

void check_index_dtype(const Value& index, Fault fault = Fault::Runtime) {
  check(index.dtype() == DType::Int64 || index.dtype() == DType::Int32, fault,
        "indices must be int32 or int64, got {}", index.dtype());
}

Value at_least_1d(const Value& x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

// Replaces ascending `dims` of `self` by the dims of the indices, which go in at dim `place`.
Value take_at(const Value& self, const Dims& dims, Values indices, std::int64_t place, bool wraps) {
  Shape sizes;
  for (const Value& index : indices) sizes = broadcast_shapes(sizes, index.sizes());
  Layout start = self.layout.permuted(other_dims(dims, self.rank()));
  for (Value& index : indices) {
    for (std::int64_t i = place; i < start.rank(); ++i) index = unsqueeze(index, index.rank());
  }
  start.sizes.insert(start.sizes.begin() + place, sizes.begin(), sizes.end());
  start.strides.insert(start.strides.begin() + place, sizes.size(), 0);

  Gather steps{.wraps = wraps};
  for (const std::int64_t dim : dims) steps.steps.push_back({self.size(dim), self.strides()[dim]});
  return gather(self.with(start), indices, steps);
}

Value index_select(const Value& self, std::int64_t dim, const Value& index) {
  dim = wrap_dim(dim, self.rank());
  check(index.rank() <= 1, Fault::Index, "the index must be a vector, got sizes {}", index.sizes());
  check_index_dtype(index);
  if (self.rank() > 0) return take_at(self, {dim}, {at_least_1d(index)}, dim, false);
  check(index.numel() == 1, "a 0-d tensor takes one index, got {}", index.numel());
  return take_at(at_least_1d(self), {0}, {reshape(index, {})}, 0, false);
}

Value embedding(const Value& weight, const Value& indices, Unused /*padding_idx*/,
                Unused /*scale_grad_by_freq*/, Unused /*sparse*/) {
  check(weight.rank() == 2, "the weight must have 2 dims, got sizes {}", weight.sizes());
  check_index_dtype(indices);
  return take_at(weight, {0}, {indices}, 0, false);
}

Value gather_along(const Value& self, std::int64_t dim, const Value& index, Unused /*sparse*/) {
  dim = wrap_dim(dim, self.rank());
  if (index.numel() == 0) return full(self.graph(), index.sizes(), 0, self.dtype());
  check_index_dtype(index);
  const Value source = at_least_1d(self);
  Layout start{at_least_1d(index).sizes(), source.strides(), source.layout.offset};
  check(start.rank() == source.rank(), "the index {} and the input {} differ in rank",
        index.sizes(), self.sizes());
  for (const std::int64_t other : other_dims({dim}, source.rank())) {
    check(start.sizes[other] <= source.size(other), "the index {} passes the input {} in dim {}",
          index.sizes(), self.sizes(), other);
  }
  start.strides[dim] = 0;
  const Gather steps{{{source.size(dim), source.strides()[dim]}}, false};
  return reshape(gather(source.with(start), {index}, steps), index.sizes());
}

// self[i, :, j], with None for each colon.
Value index(const Value& self, const std::vector<std::optional<Value>>& list) {
  const auto is_mask = [](const auto& entry) { return entry && entry->dtype() <= DType::UInt8; };
  check(std::ranges::count_if(list, is_mask) <= 1, Fault::Unsupported, "there are several masks");
  Dims dims;
  Values indices;
  for (std::int64_t dim = 0; const std::optional<Value>& entry : list) {
    const std::int64_t covered = is_mask(entry) ? entry->rank() : 1;
    check(covered > 0, Fault::Unsupported, "the mask has no dims");
    check(dim + covered <= self.rank(), Fault::Index, "too many indices for sizes {}",
          self.sizes());
    if (is_mask(entry)) {
      check(std::equal(entry->sizes().begin(), entry->sizes().end(), self.sizes().begin() + dim),
            Fault::Index, "a mask of sizes {} does not fit sizes {} at dim {}", entry->sizes(),
            self.sizes(), dim);
      for (const Value& coordinates : nonzero_coordinates(*entry)) indices.push_back(coordinates);
    } else if (entry) {
      check_index_dtype(*entry, Fault::Index);
      indices.push_back(*entry);
    }
    for (std::int64_t i = 0; entry && i < covered; ++i) dims.push_back(dim + i);
    dim += covered;
  }
  check(!dims.empty(), "needs at least one index");
  // As in NumPy, indices that are not neighbours put their dims first.
  const bool are_neighbours = dims.back() - dims.front() + 1 == std::ssize(dims);
  try {
    return take_at(self, dims, indices, are_neighbours ? dims.front() : 0, true);
  } catch (const Error& error) {
    fail(Fault::Index, "{}", error.what());
  }
}

Value take(const Value& self, const Value& index) {
  check(index.dtype() == DType::Int64, "indices must be int64, got {}", index.dtype());
  return take_at(reshape(self, {self.numel()}), {0}, {index}, 0, true);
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
  ops.define("take(Tensor self, Tensor index) -> Tensor", take);
});

}  // namespace
}  // namespace pumice::ops
