// Sorting, the order statistics, and searches in sorted tensors.
#include "graph/sort.h"
#include "ops/indices.h"
#include "ops/promotion.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

// Every sort is stable. A dense input's results have its strides.
Values sort_whole(const Value& self, std::int64_t dim, bool descending) {
  const Value x = at_least_1d(self);
  dim = wrap_dim(dim, self.rank());
  const auto [values, positions] =
      sort(x, {dim, x.size(dim), descending}, DType::Int64, x.layout.order());
  return {reshape(values, self.sizes()), reshape(positions, self.sizes())};
}

Values topk(const Value& self, std::int64_t k, std::int64_t dim, bool largest, Unused /*sorted*/) {
  dim = wrap_dim(dim, self.rank());
  check(0 <= k && k <= self.size(dim), "k must be from 0 to {}, got {}", self.size(dim), k);
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  if (self.rank() == 0) return sort_whole(self, 0, largest);
  const auto [values, positions] = sort(self, {dim, k, largest});
  return {values, positions};
}

// The wrapped dim along which an element is to be chosen.
std::int64_t choice_dim(const Value& self, std::int64_t dim) {
  dim = wrap_dim(dim, self.rank());
  check(self.size(dim) > 0, Fault::Index, "expected dim {} to have non-zero size, got sizes {}",
        dim, self.sizes());
  return dim;
}

// A choice from at_least_1d(self) that kept its dim, as the operator gives it.
Values as_chosen(const Value& self, std::int64_t dim, bool keepdim, Values results) {
  for (Value& result : results) {
    result = contiguous(self.rank() == 0 ? reshape(result, {}) : squeezed(result, {dim}, keepdim));
  }
  return results;
}

// Element `place` of each sorted row, and where it lay.
Values sorted_at(const Sorted& sorted, std::int64_t dim, const Value& place) {
  const Places places = Places::along(dim, place);
  return {take_at(sorted.values, places), cast(take_at(sorted.positions, places), DType::Int64)};
}

Values kthvalue(const Value& self, std::int64_t k, std::int64_t dim, bool keepdim) {
  dim = choice_dim(self, dim);
  check(1 <= k && k <= self.size(dim), "k must be from 1 to {}, got {}", self.size(dim), k);
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  const auto [values, positions] = sort(at_least_1d(self), {dim, k}, DType::Int32);
  return as_chosen(
      self, dim, keepdim,
      {narrow(values, dim, k - 1, 1), cast(narrow(positions, dim, k - 1, 1), DType::Int64)});
}

// The lower median. NaNs sort last, so the first of them comes right after the numbers.
template <bool kSkipsNan>
Values median_along(const Value& self, std::int64_t dim, bool keepdim) {
  dim = choice_dim(self, dim);
  const std::int64_t length = self.size(dim);
  if (!is_floating(self.dtype())) return kthvalue(self, (length + 1) / 2, dim, keepdim);
  const Value x = at_least_1d(self);
  const auto is_number = [](const Expr& a) { return cast(~isnan(widen(a)), DType::Int32); };
  const auto place = [](const Expr& numbers, const Expr& all) {
    const Expr middle = (numbers - 1) / 2;
    return kSkipsNan ? middle : where(numbers < all, numbers, middle);
  };
  const Value numbers = reduce(Reduction::Sum, map(is_number, x), {dim}, true);
  return as_chosen(self, dim, keepdim,
                   sorted_at(sort(x, {dim, length}, DType::Int32), dim,
                             map(place, numbers, x.graph().number(length, DType::Int32))));
}

template <bool kSkipsNan>
Value median(const Value& self) {
  if (self.numel() > 0) return median_along<kSkipsNan>(flattened(self), 0, false)[0];
  const double nan = std::numeric_limits<double>::quiet_NaN();
  return full(self.graph(), {}, nan, self.dtype());
}

// The least of the most frequent values, and its last position.
Values mode(const Value& self, std::int64_t dim, bool keepdim) {
  dim = choice_dim(self, dim);
  const Value rows = transpose(at_least_1d(self), dim, at_least_1d(self).rank() - 1);
  const std::int64_t last = rows.rank() - 1;
  const Sorted sorted = sort(rows, {last, rows.size(last)}, DType::Int32);
  const Value keys = searchable(sorted.values);
  const auto earlier_equals = [](const Expr& value, const Expr& own, const Expr& first) {
    return where(isnan(widen(value)), 0, own - first);
  };
  const Value repeats =
      map(earlier_equals, sorted.values, coordinate(self.graph(), rows.sizes(), last, DType::Int32),
          search(keys, keys, Side::Left));
  Values results = sorted_at(sorted, last, reduce(Reduction::ArgMax, repeats, {last}, true));
  for (Value& result : results) result = transpose(result, dim, last);
  return as_chosen(self, dim, keepdim, results);
}

Value searchsorted(Value sequence, const Value& self, bool out_int32, bool right,
                   const std::optional<std::string>& side, const std::optional<Value>& sorter) {
  check(!side || side == "left" || side == "right", "side must be left or right, got {}",
        side.value_or(""));
  check(!right || side != "left", "side is left, but right is true");
  check(sequence.rank() > 0, "the sorted sequence must have dims");
  const Dims rows = all_dims(sequence.rank() - 1);
  check(rows.empty() || (self.rank() == sequence.rank() &&
                         pick(self.sizes(), rows) == pick(sequence.sizes(), rows)),
        "the sorted sequence {} and the values {} differ before the last dim", sequence.sizes(),
        self.sizes());
  const DType dtype = result_type({sequence, self});
  check(dtype != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  if (sorter) {
    check(sorter->dtype() == DType::Int64 && sorter->sizes() == sequence.sizes(),
          "the sorter must be int64 of sizes {}, got {} of sizes {}", sequence.sizes(),
          sorter->dtype(), sorter->sizes());
    sequence = take_at(sequence, Places::along(sequence.rank() - 1, *sorter));
  }
  const Value wanted = widen(cast(self, dtype));
  const Value found =
      search(widen(cast(sequence, dtype)), rows.empty() ? flattened(wanted) : wanted,
             right || side == "right" ? Side::Right : Side::Left);
  return contiguous(cast(reshape(found, self.sizes()), out_int32 ? DType::Int32 : DType::Int64));
}

Value bucketize(const Value& self, const Value& boundaries, bool out_int32, bool right) {
  check(boundaries.rank() == 1, "the boundaries must have 1 dim, got sizes {}", boundaries.sizes());
  return searchsorted(boundaries, self, out_int32, right, {}, {});
}

constexpr const char* kPair = " -> (Tensor values, Tensor indices)";

void define_sorts(Registry& ops) {
  const std::string plain = "(Tensor self, int dim=-1, bool descending=False)";
  const std::string stable = " stable, int dim=-1, bool descending=False)";
  ops.define("sort" + plain + kPair, sort_whole);
  ops.define("sort.stable(Tensor self, *, bool?" + stable + kPair,
             [](const Value& self, Unused, std::int64_t dim, bool descending) {
               return sort_whole(self, dim, descending);
             });
  ops.define("argsort" + plain + " -> Tensor",
             [](const Value& self, std::int64_t dim, bool descending) {
               return sort_whole(self, dim, descending)[1];
             });
  ops.define("argsort.stable(Tensor self, *, bool" + stable + " -> Tensor",
             [](const Value& self, Unused, std::int64_t dim, bool descending) {
               return sort_whole(self, dim, descending)[1];
             });
  ops.define("msort(Tensor self) -> Tensor",
             [](const Value& self) { return sort_whole(self, 0, false)[0]; });
}

void define_choices(Registry& ops) {
  const auto define = [&](const std::string& head, auto lowering) {
    ops.define(head + kPair, lowering);
  };
  define("topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True)", topk);
  define("kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False)", kthvalue);
  define("median.dim(Tensor self, int dim, bool keepdim=False)", median_along<false>);
  define("nanmedian.dim(Tensor self, int dim, bool keepdim=False)", median_along<true>);
  define("mode(Tensor self, int dim=-1, bool keepdim=False)", mode);
  ops.define("median(Tensor self) -> Tensor", median<false>);
  ops.define("nanmedian(Tensor self) -> Tensor", median<true>);
}

const Family kSorting([](Registry& ops) {
  define_sorts(ops);
  define_choices(ops);
  for (const char* type : {"Tensor", "Scalar"}) {
    ops.define(fmt::format("searchsorted.{0}(Tensor sorted_sequence, {0} self, *, "
                           "bool out_int32=False, bool right=False, str? side=None, "
                           "Tensor? sorter=None) -> Tensor",
                           type),
               searchsorted);
    ops.define(fmt::format("bucketize.{0}({0} self, Tensor boundaries, *, bool out_int32=False, "
                           "bool right=False) -> Tensor",
                           type),
               bucketize);
  }
});

}  // namespace
}  // namespace pumice::ops
