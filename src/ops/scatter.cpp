// Operators that write by a tensor of indices, or by a mask.
#include <map>

#include "graph/accumulate.h"
#include "graph/require.h"
#include "graph/scan.h"
#include "ops/indices.h"
#include "ops/memory_format.h"

namespace pumice::ops {
namespace {

// How values meet those already there. With none, they replace them.
using Combining = std::optional<Accumulation>;

Combining summing_if(bool accumulates) {
  return accumulates ? Combining(Accumulation()) : Combining();
}

Accumulation named_reduction(const std::string& name, bool includes_self) {
  static const std::map<std::string, Reduction> kReductions{
      {"sum", Reduction::Sum},  {"mean", Reduction::Sum}, {"prod", Reduction::Product},
      {"amax", Reduction::Max}, {"max", Reduction::Max},  {"amin", Reduction::Min},
      {"min", Reduction::Min}};
  check(kReductions.contains(name), "reduce must be sum, prod, mean, amax or amin, got {}", name);
  return {kReductions.at(name), includes_self, name == "mean"};
}

Accumulation old_named_reduction(const std::string& name) {
  check(name == "add" || name == "multiply", "reduce must be add or multiply, got {}", name);
  return {name == "add" ? Reduction::Sum : Reduction::Product};
}

void check_same_dtype(const Value& self, const Value& source) {
  check(source.dtype() == self.dtype(), "the source is {}, and its destination is {}",
        source.dtype(), self.dtype());
}

Value as_element(const Value& self, const Value& value) {
  check(value.rank() == 0, "the value must have no dims, got sizes {}", value.sizes());
  self.graph().check_fits(value, self.dtype());
  return cast(value, self.dtype());
}

// `places` are of at_least_1d(self).
Value write_at(const Value& self, const Places& places, const Value& values, const Combining& how) {
  const Value array = at_least_1d(self);
  return reshape(how ? accumulate_at(array, places, values, *how) : put_at(array, places, values),
                 self.sizes());
}

Value laid_out_as(const Value& self, const Value& result) {
  return arranged(result, self.layout.order());
}

// Values that are the same for every true element need no count of those.
std::optional<Value> fill_masked(const Value& self, const IndexList& list, Value values,
                                 bool accumulates) {
  const std::optional<std::int64_t> first = lone_mask(self, list);
  if (!first) return {};
  Value mask = *list[*first];
  const std::int64_t rank = self.rank() - mask.rank() + 1;
  if (values.rank() > rank) return {};
  while (values.rank() < rank) values = unsqueeze(values, 0);
  if (values.size(*first) != 1) return {};

  while (values.rank() < self.rank()) values = unsqueeze(values, *first);
  while (*first + mask.rank() < self.rank()) mask = unsqueeze(mask, mask.rank());
  const auto choose = [accumulates](const Expr& old, const Expr& is_set, const Expr& value) {
    const Expr fresh = accumulates ? cast(widen(old) + widen(value), old.dtype()) : value;
    return where(cast(is_set, DType::Bool), fresh, old);
  };
  return map(choose, self, mask, expand(cast(values, self.dtype()), self.sizes()));
}

Value index_put(const Value& self, const IndexList& list, const Value& values, bool accumulates) {
  const bool is_fill = values.numel() == 1 && !accumulates && lone_mask(self, list);
  if (!is_fill) check_same_dtype(self, values);
  if (const auto filled =
          fill_masked(self, list, is_fill ? reshape(values, {}) : values, accumulates)) {
    return laid_out_as(self, *filled);
  }
  return laid_out_as(self,
                     write_at(self, listed_places(self, list), values, summing_if(accumulates)));
}

Value put(const Value& self, const Value& index, const Value& source, bool accumulates) {
  check(index.dtype() == DType::Int64, "indices must be int64, got {}", index.dtype());
  check_same_dtype(self, source);
  check(source.numel() == index.numel(), Fault::Index, "there are {} indices and {} values",
        index.numel(), source.numel());
  const Places places = Places::across({self.numel()}, {0}, {flattened(index)}, 0, true);
  const Value result =
      write_at(flattened(self), places, flattened(source), summing_if(accumulates));
  return laid_out_as(self, reshape(result, self.sizes()));
}

Value scatter(const Value& self, std::int64_t dim, const Value& index, const Value& source,
              const Combining& how) {
  dim = wrap_dim(dim, self.rank());
  check_same_dtype(self, source);
  if (index.numel() == 0) return contiguous(self);
  const Places places = places_along(self, dim, index);
  Value values = at_least_1d(source);
  check(values.rank() == std::ssize(places.sizes), "the index {} and the source {} differ in rank",
        index.sizes(), source.sizes());
  for (const std::int64_t d : all_dims(values.rank())) {
    check(places.sizes[d] <= values.size(d), "the index {} passes the source {} in dim {}",
          index.sizes(), source.sizes(), d);
    values = narrow(values, d, 0, places.sizes[d]);
  }
  return contiguous(write_at(self, places, values, how));
}

Value scatter_value(const Value& self, std::int64_t dim, const Value& index, const Value& value,
                    const Combining& how) {
  return scatter(self, dim, index, expand(as_element(self, value), index.sizes()), how);
}

// `miscount` is the error for a source with more or fewer slices than there are indices.
Value write_slices(const Value& self, std::int64_t dim, const Value& index, const Value& source,
                   const Combining& how, Fault miscount = Fault::Runtime) {
  dim = wrap_dim(dim, self.rank());
  const Places places = slices_at(self, dim, index);
  const Value values = at_least_1d(source);
  check(values.rank() == std::ssize(places.sizes), miscount,
        "the source {} and the input {} differ in rank", source.sizes(), self.sizes());
  check(values.size(dim) == index.numel(), miscount, "there are {} indices and {} slices",
        index.numel(), values.size(dim));
  check(values.sizes() == places.sizes, "the source {} and the input {} differ outside dim {}",
        source.sizes(), self.sizes(), dim);
  return contiguous(write_at(self, places, values, how));
}

Value index_copy(const Value& self, std::int64_t dim, const Value& index, const Value& source) {
  check(index.dtype() == DType::Int64, "indices must be int64, got {}", index.dtype());
  check_same_dtype(self, source);
  return write_slices(self, dim, index, source, {}, Fault::Index);
}

Value index_add(const Value& self, std::int64_t dim, const Value& index, const Value& source,
                const Value& alpha) {
  check_same_dtype(self, source);
  self.graph().check_fits(alpha, self.dtype());
  return write_slices(self, dim, index, source, Accumulation{.scale = alpha});
}

Value index_reduce(const Value& self, std::int64_t dim, const Value& index, const Value& source,
                   const std::string& name, bool includes_self) {
  check(name == "prod" || name == "mean" || name == "amax" || name == "amin",
        "reduce must be prod, mean, amax or amin, got {}", name);
  check_same_dtype(self, source);
  return write_slices(self, dim, index, source, named_reduction(name, includes_self));
}

Value index_fill(const Value& self, std::int64_t dim, const Value& index, const Value& value) {
  check(index.dtype() == DType::Int64, Fault::Index, "indices must be int64, got {}",
        index.dtype());
  check(index.rank() <= 1, "the index must be a vector, got sizes {}", index.sizes());
  const Places places = slices_at(self, wrap_dim(dim, self.rank()), index, true);
  return laid_out_as(self, write_at(self, places, as_element(self, value), {}));
}

Value masked_scatter(const Value& self, const Value& mask, const Value& source) {
  check(mask.dtype() == DType::Bool, "the mask must be bool, got {}", mask.dtype());
  check_same_dtype(self, source);
  Graph& graph = self.graph();
  const Shape sizes = broadcast_shapes(self.sizes(), mask.sizes());
  const Value flags = flattened(expand(mask, sizes));
  const Value taken = scan(Scan::Sum, cast(flags, DType::Int32), 0);
  const Value supply =
      graph.number(std::min<std::int64_t>(source.numel(), INT32_MAX), DType::Int32);
  const auto last_taken = [](const Expr& count, const Expr& most) {
    return maximum(minimum(count, most) - 1, 0);
  };
  const Value next =
      source.numel() == 0
          ? flattened(expand(self, sizes))
          : take_at(flattened(source), Places::along(0, map(last_taken, taken, supply)));
  const Value values = require(next, map(std::less_equal(), taken, supply),
                               "masked_scatter: the source has fewer elements than the mask picks");
  const auto choose = [](const Expr& is_set, const Expr& a, const Expr& b) {
    return where(is_set, a, b);
  };
  return contiguous(map(choose, mask, reshape(values, sizes), self));
}

// Puts each element back in the plane from which pooling took it.
Value max_unpool(const Value& self, const Value& indices, const Shape& plane, std::int64_t dims) {
  check(indices.dtype() == DType::Int64, "indices must be int64, got {}", indices.dtype());
  check(std::ssize(plane) == dims, "output_size must have {} sizes, got {}", dims, plane);
  check(self.rank() == dims + 1 || self.rank() == dims + 2,
        "the input must have {} or {} dims, got sizes {}", dims + 1, dims + 2, self.sizes());
  check(indices.sizes() == self.sizes(), "the indices {} and the input {} differ in size",
        indices.sizes(), self.sizes());
  check(numel(pick(self.sizes(), other_dims({0}, self.rank()))) > 0,
        "only the first dim may be empty, got sizes {}", self.sizes());
  Shape sizes(self.sizes().begin(), self.sizes().end() - dims);
  const Shape rows{numel(sizes), numel(Shape(self.sizes().end() - dims, self.sizes().end()))};
  sizes.insert(sizes.end(), plane.begin(), plane.end());
  const Value zeros =
      full(self.graph(), {rows[0], Layout::contiguous(plane).numel()}, 0, self.dtype());
  const Value result = put_at(zeros, Places::along(1, reshape(indices, rows)), reshape(self, rows));
  return dims == 2 ? in_format_of(self, reshape(result, sizes)) : reshape(result, sizes);
}

void define_scatters(Registry& ops) {
  using Int = std::int64_t;
  using Tensor = const Value&;
  const auto schema = [](std::string_view name, std::string_view rest) {
    return fmt::format("{}(Tensor self, int dim, Tensor index, {}) -> Tensor", name, rest);
  };
  ops.define(schema("scatter.src", "Tensor src"), [](Tensor self, Int dim, Tensor at, Tensor src) {
    return scatter(self, dim, at, src, {});
  });
  ops.define(schema("scatter.value", "Scalar value"),
             [](Tensor self, Int dim, Tensor at, Tensor value) {
               return scatter_value(self, dim, at, value, {});
             });
  ops.define(schema("scatter.reduce", "Tensor src, *, str reduce"),
             [](Tensor self, Int dim, Tensor at, Tensor src, const std::string& name) {
               return scatter(self, dim, at, src, old_named_reduction(name));
             });
  ops.define(schema("scatter.value_reduce", "Scalar value, *, str reduce"),
             [](Tensor self, Int dim, Tensor at, Tensor value, const std::string& name) {
               return scatter_value(self, dim, at, value, old_named_reduction(name));
             });
  ops.define(schema("scatter_add", "Tensor src"), [](Tensor self, Int dim, Tensor at, Tensor src) {
    return scatter(self, dim, at, src, Accumulation());
  });
  ops.define(schema("scatter_reduce.two", "Tensor src, str reduce, *, bool include_self=True"),
             [](Tensor self, Int dim, Tensor at, Tensor src, const std::string& name, bool own) {
               return scatter(self, dim, at, src, named_reduction(name, own));
             });
  ops.define(schema("index_copy", "Tensor source"), index_copy);
  ops.define(schema("index_add", "Tensor source, *, Scalar alpha=1"), index_add);
  ops.define(schema("index_reduce", "Tensor source, str reduce, *, bool include_self=True"),
             index_reduce);
  ops.define(schema("index_fill.int_Scalar", "Scalar value"), index_fill);
  ops.define(schema("index_fill.int_Tensor", "Tensor value"), index_fill);
}

const Family kScatters([](Registry& ops) {
  define_scatters(ops);
  const std::string list = "(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False";
  ops.define("index_put" + list + ") -> Tensor", index_put);
  ops.define("_unsafe_index_put" + list + ") -> Tensor", index_put);
  ops.define("_index_put_impl" + list + ", bool unsafe=False) -> Tensor",
             [](const Value& self, const IndexList& indices, const Value& values, bool accumulates,
                Unused) { return index_put(self, indices, values, accumulates); });
  ops.define("put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor", put);
  ops.define("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", masked_scatter);
  ops.define("max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor",
             [](const Value& self, const Value& indices, const Shape& plane) {
               return max_unpool(self, indices, plane, 2);
             });
  ops.define(
      "max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, "
      "int[3] padding) -> Tensor",
      [](const Value& self, const Value& indices, const Shape& plane, const Ints& stride, Unused) {
        check(std::ranges::all_of(stride, [](std::int64_t step) { return step > 0; }),
              "strides must be positive, got {}", stride);
        return max_unpool(self, indices, plane, 3);
      });
});

}  // namespace
}  // namespace pumice::ops
