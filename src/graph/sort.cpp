#include "graph/sort.h"

#include <cmath>

#include "graph/builder.h"

namespace pumice::graph {
namespace {

class SortPrimitive : public Primitive {
 public:
  SortPrimitive(const Sort& sort, std::int64_t rank, DType positions)
      : sort_(sort), rank_(rank), positions_(positions) {}

  bool fuses_inputs() const override { return true; }

  void describe(Hasher& hasher) const override {
    hasher << "sort" << sort_.dim << sort_.count << sort_.descending << sort_.key_bits << rank_
           << positions_;
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_sort(launches, sort_, rank_, inputs[0], outputs[0], outputs[1]);
  }

 private:
  Sort sort_;
  std::int64_t rank_;
  DType positions_;
};

class SearchPrimitive : public Primitive {
 public:
  SearchPrimitive(Side side, std::int64_t rank) : side_(side), rank_(rank) {}

  bool fuses_inputs() const override { return true; }

  void describe(Hasher& hasher) const override { hasher << "search" << side_ << rank_; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_search(launches, side_, rank_, inputs[0], inputs[1], outputs[0]);
  }

 private:
  Side side_;
  std::int64_t rank_;
};

}  // namespace

Sorted sort(const Value& x, const Sort& how, DType positions, Dims order) {
  if (order.empty()) order = all_dims(x.rank());
  Shape sizes = x.sizes();
  sizes[how.dim] = how.count;
  if (numel(sizes) == 0 || x.size(how.dim) == 1) {
    return {copy(narrow(x, how.dim, 0, how.count), order),
            copy(full(x.graph(), sizes, 0, positions), order)};
  }
  const Layout layout = Layout::dense(sizes, order);
  const auto primitive = std::make_shared<SortPrimitive>(how, x.rank(), positions);
  const Value values = kernel(primitive, {x}, x.dtype(), layout);
  return {values, extra_output(values, positions, layout)};
}

Value search(const Value& sorted, const Value& wanted, Side side) {
  if (sorted.numel() == 0 || wanted.numel() == 0) {
    return full(wanted.graph(), wanted.sizes(), 0, DType::Int32);
  }
  Shape sizes = wanted.sizes();
  sizes.back() = sorted.size(-1);
  return kernel(std::make_shared<SearchPrimitive>(side, wanted.rank()),
                {expand(sorted, sizes), wanted}, DType::Int32, Layout::contiguous(wanted.sizes()));
}

Value searchable(const Value& sorted) {
  if (!is_floating(sorted.dtype())) return widen(sorted);
  return map([](const Expr& x) { return where(isnan(x), INFINITY, x); }, widen(sorted));
}

}  // namespace pumice::graph
