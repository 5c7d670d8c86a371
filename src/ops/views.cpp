// Views, and for each the `_copy` operator that gives the same elements in new memory.
#include "ops/views.h"

#include <algorithm>

namespace pumice::ops {

Shape infer_sizes(Shape sizes, std::int64_t count) {
  const Shape given = sizes;
  check(std::ranges::count(sizes, -1) <= 1, "only one dimension can be inferred, got {}", given);
  const auto unknown = std::ranges::find(sizes, -1);
  if (unknown != sizes.end()) {
    *unknown = 1;
    const std::int64_t known = Layout::contiguous(sizes).numel();
    check(known > 0, "the size -1 in {} could be anything, for {} elements", given, count);
    *unknown = count / known;
  }
  check(Layout::contiguous(sizes).numel() == count, "shape {} is invalid for input of size {}",
        given, count);
  return sizes;
}

Value slice(const Value& self, std::int64_t dim, std::optional<std::int64_t> start,
            std::optional<std::int64_t> end, std::int64_t step) {
  check(self.rank() > 0, Fault::Index, "cannot slice a 0-d tensor");
  dim = wrap_dim(dim, self.rank());
  check(step > 0, "the step must be positive, got {}", step);
  const std::int64_t size = self.size(dim);
  const auto bound = [&](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size);
  };
  const std::int64_t first = bound(start.value_or(0));
  const std::int64_t span = bound(end.value_or(size)) - first;
  return narrow(self, dim, first, span > 0 ? (span - 1) / step + 1 : 0, step);
}

namespace {

Value reshape_checked(const Value& self, const Shape& sizes) {
  return reshape(self, infer_sizes(sizes, self.numel()));
}

Value select_checked(const Value& self, std::int64_t dim, std::int64_t index) {
  check(self.rank() > 0, Fault::Index, "cannot select from a 0-d tensor");
  const std::int64_t size = self.size(dim);
  check(-size <= index && index < size, Fault::Index,
        "index {} is out of range for dim {} of sizes {}", index, dim, self.sizes());
  return select(self, wrap_dim(dim, self.rank()), index < 0 ? index + size : index);
}

Value permute_checked(const Value& self, Dims dims) {
  check(std::ssize(wrap_dims(dims, self.rank())) == self.rank(),
        "dims {} are not an order of {} dims", dims, self.rank());
  for (std::int64_t& dim : dims) dim = wrap_dim(dim, self.rank());
  return permute(self, dims);
}

Value transpose_checked(const Value& self, std::int64_t dim0, std::int64_t dim1) {
  return transpose(self, wrap_dim(dim0, self.rank()), wrap_dim(dim1, self.rank()));
}

Value transpose_matrix(const Value& self) {
  check(self.rank() <= 2, "needs at most 2 dims, got sizes {}", self.sizes());
  return transpose_checked(self, 0, -1);
}

Value expand_checked(const Value& self, Shape sizes, Unused /*implicit*/) {
  const std::int64_t added = std::ssize(sizes) - self.rank();
  for (std::int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] == -1 && dim >= added && added >= 0) sizes[dim] = self.size(dim - added);
    check(sizes[dim] >= 0, "cannot expand {} to {}", self.sizes(), sizes);
  }
  return expand(self, sizes);
}

Value squeeze(const Value& self, const Dims& dims) {
  Dims dropped;
  for (const std::int64_t dim : wrap_dims(dims, self.rank())) {
    if (self.size(dim) == 1) dropped.push_back(dim);
  }
  return permute(self, other_dims(dropped, self.rank()));
}

Value unsqueeze_checked(const Value& self, std::int64_t dim) {
  return unsqueeze(self, wrap_dim(dim, self.rank() + 1));
}

// `name` is such as "slice.Tensor", and `rest` is the schema's parameters after `self`.
template <class... Rest>
void define_view(Registry& ops, std::string_view name, std::string_view rest,
                 Value (*view)(const Value&, Rest...)) {
  const std::size_t dot = std::min(name.find('.'), name.size());
  ops.define(fmt::format("{}(Tensor(a) self{}) -> Tensor(a)", name, rest), view);
  ops.define(fmt::format("{}_copy{}(Tensor self{}) -> Tensor", name.substr(0, dot),
                         name.substr(dot), rest),
             [view](const Value& self, Rest... arguments) {
               const Value viewed = view(self, arguments...);
               return copy(viewed, all_dims(viewed.rank()));
             });
}

const Family kViews([](Registry& ops) {
  define_view(ops, "view", ", SymInt[] size", reshape_checked);
  define_view(ops, "slice.Tensor",
              ", int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1", slice);
  define_view(ops, "select.int", ", int dim, SymInt index", select_checked);
  define_view(ops, "permute", ", int[] dims", permute_checked);
  define_view(ops, "transpose.int", ", int dim0, int dim1", transpose_checked);
  define_view(ops, "t", "", transpose_matrix);
  define_view(ops, "expand", ", SymInt[] size, *, bool implicit=False", expand_checked);
  define_view(ops, "unsqueeze", ", int dim", unsqueeze_checked);
  define_view(ops, "squeeze.dims", ", int[] dim", squeeze);
  define_view(
      ops, "squeeze.dim", ", int dim",
      +[](const Value& self, std::int64_t dim) { return squeeze(self, {dim}); });
  define_view(
      ops, "squeeze", "", +[](const Value& self) { return squeeze(self, all_dims(self.rank())); });
  ops.define("reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", reshape_checked);
});

}  // namespace
}  // namespace pumice::ops
