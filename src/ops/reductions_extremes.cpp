// Greatest and least elements, their indices, `any` and `all`.
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalDim = std::optional<std::int64_t>;

// The dims of a reduction that has no value over no elements.
Dims nonempty_dims(const Value& self, const Ints& dim, Fault without_dims = Fault::Runtime) {
  const Dims dims = reduced_dims(self, dim);
  check(reduced_count(self, dims) > 0, dim.empty() ? without_dims : Fault::Index,
        "expected the reduction dims {} to have non-zero size, got sizes {}", dims, self.sizes());
  return dims;
}

Ints as_list(OptionalDim dim) { return dim ? Ints{*dim} : Ints(); }

template <Reduction Extreme>
Value extreme(const Value& self, const Ints& dim, bool keepdim) {
  return cast(reduce(Extreme, widen(self), nonempty_dims(self, dim), keepdim), self.dtype());
}

template <Reduction Index>
Value index_of_extreme(const Value& self, OptionalDim dim, bool keepdim) {
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "does not support bool input");
  return reduce(Index, widen(self), nonempty_dims(self, as_list(dim), Fault::Index), keepdim);
}

// Looks the values up, which spares a second reading of the input.
template <Reduction Index>
Values extreme_and_index(const Value& self, std::int64_t dim, bool keepdim) {
  const Dims dims = nonempty_dims(self, {dim});
  const Value indices = reduce(Index, widen(self), dims, keepdim);
  if (dims.empty()) return {self, indices};
  const Value first = squeezed(narrow(self, dims[0], 0, 1), dims, keepdim);
  const Gather along_dim{{{self.sizes()[dims[0]], self.strides()[dims[0]]}}, false};
  return {gather(first, {indices}, along_dim), indices};
}

template <Reduction Extreme, Reduction Index>
void define_extreme(Registry& ops, std::string_view name) {
  ops.define(fmt::format("{}(Tensor self) -> Tensor", name),
             [](const Value& self) { return extreme<Extreme>(self, {}, false); });
  ops.define(fmt::format("a{}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", name),
             extreme<Extreme>);
  ops.define(fmt::format("arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", name),
             index_of_extreme<Index>);
  ops.define(
      fmt::format(
          "{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
          name),
      extreme_and_index<Index>);
}

Values aminmax(const Value& self, OptionalDim dim, bool keepdim) {
  return {extreme<Reduction::Min>(self, as_list(dim), keepdim),
          extreme<Reduction::Max>(self, as_list(dim), keepdim)};
}

// Unlike other reductions, these take an empty list of dims to mean none.
template <Reduction Extreme>
Value truth(const Value& self, const std::optional<Ints>& dim, bool keepdim) {
  const Dims dims = dim && dim->empty() ? Dims() : reduced_dims(self, dim);
  const Value result = reduce(Extreme, cast(self, DType::Bool), dims, keepdim);
  return self.dtype() == DType::UInt8 ? cast(result, DType::UInt8) : result;
}

template <Reduction Extreme>
void define_truth(Registry& ops, std::string_view name) {
  const auto define = [&](std::string_view rest, auto lowering) {
    ops.define(fmt::format("{}{} -> Tensor", name, rest), lowering).casts_output = true;
  };
  define("(Tensor self)", [](const Value& self) { return truth<Extreme>(self, {}, false); });
  define(".dim(Tensor self, int dim, bool keepdim=False)",
         [](const Value& self, std::int64_t dim, bool keepdim) {
           return truth<Extreme>(self, Ints{dim}, keepdim);
         });
  define(".dims(Tensor self, int[]? dim=None, bool keepdim=False)", truth<Extreme>);
}

const Family kExtremes([](Registry& ops) {
  define_extreme<Reduction::Max, Reduction::ArgMax>(ops, "max");
  define_extreme<Reduction::Min, Reduction::ArgMin>(ops, "min");
  ops.define(
      "aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
      aminmax);
  define_truth<Reduction::Max>(ops, "any");
  define_truth<Reduction::Min>(ops, "all");
});

}  // namespace
}  // namespace pumice::ops
