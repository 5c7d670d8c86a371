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

Value select_checked(const Value& self, std::int64_t dim, std::int64_t index) {
  check(self.rank() > 0, Fault::Index, "cannot select from a 0-d tensor");
  const std::int64_t size = self.size(dim);
  check(-size <= index && index < size, Fault::Index,
        "index {} is out of range for dim {} of sizes {}", index, dim, self.sizes());
  return select(self, wrap_dim(dim, self.rank()), index < 0 ? index + size : index);
}

Value diagonal(const Value& self, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  const Dims dims = wrap_dims({dim1, dim2}, self.rank());
  const Value corner = offset >= 0 ? slice(self, dim2, offset, {}, 1)
                                   : slice(self, dim1, -std::max(offset, -INT64_MAX), {}, 1);
  Layout layout = corner.layout.permuted(other_dims(dims, self.rank()));
  layout.sizes.push_back(std::min(corner.size(dim1), corner.size(dim2)));
  layout.strides.push_back(self.strides()[dims[0]] + self.strides()[dims[1]]);
  return self.with(layout);
}

namespace {

Value reshape_checked(const Value& self, const Shape& sizes) {
  return reshape(self, infer_sizes(sizes, self.numel()));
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

Value flatten(const Value& self, std::int64_t start, std::int64_t end) {
  start = wrap_dim(start, self.rank());
  end = wrap_dim(end, self.rank());
  check(start <= end, "dim {} comes after dim {}", start, end);
  if (self.rank() == 0) return unsqueeze(self, 0);
  Shape sizes = self.sizes();
  sizes[start] = numel(Shape(sizes.begin() + start, sizes.begin() + end + 1));
  sizes.erase(sizes.begin() + start + 1, sizes.begin() + end + 1);
  return reshape(self, sizes);
}

Value unflatten(const Value& self, std::int64_t dim, const Shape& parts) {
  check(self.rank() > 0, Fault::Index, "cannot unflatten a 0-d tensor");
  dim = wrap_dim(dim, self.rank());
  const Shape inferred = infer_sizes(parts, self.size(dim));
  Shape sizes = self.sizes();
  sizes.insert(sizes.erase(sizes.begin() + dim), inferred.begin(), inferred.end());
  return reshape(self, sizes);
}

Value narrow_checked(const Value& self, std::int64_t dim, std::int64_t start, std::int64_t length) {
  const std::int64_t size = self.size(dim);
  check(-size <= start && start <= size, Fault::Index, "start {} is out of range for size {}",
        start, size);
  if (start < 0) start += size;
  check(0 <= length && length <= size - start, "{} elements from {} pass size {}", length, start,
        size);
  return slice(self, dim, start, start + length, 1);
}

Value move_dim(const Value& self, std::int64_t from, std::int64_t to) {
  from = wrap_dim(from, self.rank());
  to = wrap_dim(to, self.rank());
  if (from == to) return self;
  Dims dims = other_dims({from}, self.rank());
  dims.insert(dims.begin() + to, from);
  return permute(self, dims);
}

Value unfold(const Value& self, std::int64_t dim, std::int64_t size, std::int64_t step) {
  check(step > 0 && 0 <= size && size <= self.size(dim),
        "windows of {} in steps of {} do not fit dim {} of sizes {}", size, step, dim,
        self.sizes());
  if (self.rank() == 0) return narrow(unsqueeze(self, 0), 0, 0, size);
  dim = wrap_dim(dim, self.rank());
  Layout layout = narrow(self, dim, 0, (self.size(dim) - size) / step + 1, step).layout;
  layout.sizes.push_back(size);
  layout.strides.push_back(self.strides()[dim]);
  return self.with(layout);
}

Value same(const Value& self) { return self; }

// `name` is such as "slice.Tensor", and `rest` is the schema's parameters after `self`.
template <class... Rest>
void define_view(Registry& ops, std::string_view name, std::string_view rest,
                 Value (*view)(const Value&, Rest...)) {
  const std::size_t dot = std::min(name.find('.'), name.size());
  ops.define(fmt::format("{}(Tensor(a) self{}) -> Tensor(a)", name, rest), view);
  ops.define(fmt::format("{}_copy{}(Tensor self{}) -> Tensor", name.substr(0, dot),
                         name.substr(dot), rest),
             [view](const Value& self, const std::decay_t<Rest>&... arguments) {
               const Value viewed = view(self, arguments...);
               return copy(viewed, all_dims(viewed.rank()));
             });
}

const Family kViews([](Registry& ops) {
  define_view(ops, "view", ", SymInt[] size", reshape_checked);
  define_view(ops, "slice.Tensor",
              ", int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1", slice);
  define_view(ops, "narrow", ", int dim, SymInt start, SymInt length", narrow_checked);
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
  define_view(ops, "unfold", ", int dimension, int size, int step", unfold);
  define_view(ops, "diagonal", ", int offset=0, int dim1=0, int dim2=1", diagonal);
  define_view(ops, "alias", "", same);
  define_view(ops, "detach", "", same);
});

// Views that are made of the others, and have no `_copy` form.
const Family kCompositeViews([](Registry& ops) {
  ops.define("lift_fresh(Tensor(a) self) -> Tensor(a)", same);
  ops.define("flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
             flatten);
  ops.define("unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)", unflatten);
  ops.define("movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)", move_dim);
  ops.define("swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)", transpose_checked);
  ops.define("mT(Tensor(a) self) -> Tensor(a)",
             [](const Value& self) { return transpose_checked(self, -2, -1); });
  ops.define("numpy_T(Tensor(a) self) -> Tensor(a)", [](const Value& self) {
    const Dims dims = all_dims(self.rank());
    return permute(self, Dims(dims.rbegin(), dims.rend()));
  });
  const auto reshape_as = [](const Value& self, const Value& other) {
    return reshape_checked(self, other.sizes());
  };
  ops.define("view_as(Tensor(a) self, Tensor other) -> Tensor(a)", reshape_as);
  ops.define("reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)", reshape_as);
  ops.define("expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
             [](const Value& self, const Value& other) { return expand(self, other.sizes()); });
  ops.define("_unsafe_view(Tensor self, SymInt[] size) -> Tensor", reshape_checked).is_eager =
      false;
  ops.define("reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", reshape_checked);
});

}  // namespace
}  // namespace pumice::ops
