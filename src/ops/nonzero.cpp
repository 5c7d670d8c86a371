#include "ops/nonzero.h"

#include "graph/compact.h"

namespace pumice::ops {
namespace {

std::int64_t read_count(const Value& x) { return x.graph().read_back(count_true(x)).to_int(); }

// A row of int64 coordinates for each position. As one map, its stores are coalesced.
Value coordinate_rows(const Value& positions, const Shape& sizes) {
  Graph& graph = positions.graph();
  const Shape result{positions.size(0), std::ssize(sizes)};
  if (numel(result) == 0 || numel(sizes) == 0) return full(graph, result, 0, DType::Int64);
  const Values columns = coordinates_of(unsqueeze(positions, 1), sizes);
  const Value column = coordinate(graph, result, 1, DType::Int32);
  Value rows = columns[0];
  for (int dim = 1; dim < std::ssize(sizes); ++dim) {
    const auto choose = [dim](const Expr& at, const Expr& own, const Expr& other) {
      return where(at == dim, own, other);
    };
    rows = map(choose, column, columns[dim], rows);
  }
  return contiguous(cast(rows, DType::Int64));
}

Value nonzero(const Value& self) {
  return coordinate_rows(true_positions(self, read_count(self)), self.sizes());
}

Values nonzero_columns(const Value& self) {
  const Shape sizes = self.rank() > 0 ? self.sizes() : Shape{1};
  Values columns = coordinates_of(true_positions(self, read_count(self)), sizes);
  for (Value& column : columns) column = cast(column, DType::Int64);
  return columns;
}

Value nonzero_static(const Value& self, std::int64_t size, std::int64_t fill) {
  check(size >= 0, "the size must not be negative, got {}", size);
  const Value positions = true_positions(self, size);
  const auto or_fill = [](const Expr& position, const Expr& found, const Expr& other) {
    return where(position < 0, other, found);
  };
  return contiguous(map(or_fill, unsqueeze(positions, 1), coordinate_rows(positions, self.sizes()),
                        self.graph().number(fill, DType::Int64)));
}

Value masked_select(const Value& self, const Value& mask) {
  check(mask.dtype() == DType::Bool, "the mask must be bool, got {}", mask.dtype());
  const Shape sizes = broadcast_shapes(self.sizes(), mask.sizes());
  const Value spread = expand(mask, sizes);
  return compact(expand(self, sizes), spread, read_count(spread));
}

const Family kNonzero([](Registry& ops) {
  ops.define("nonzero(Tensor self) -> Tensor", nonzero);
  ops.define("argwhere(Tensor self) -> Tensor", nonzero);
  ops.define("nonzero_numpy(Tensor self) -> Tensor[]", nonzero_columns);
  ops.define("where(Tensor condition) -> Tensor[]", nonzero_columns);
  ops.define("nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor",
             nonzero_static);
  ops.define("masked_select(Tensor self, Tensor mask) -> Tensor", masked_select);
});

}  // namespace

Value count_true(const Value& x) {
  const DType dtype = x.numel() <= INT32_MAX ? DType::Int32 : DType::Int64;
  const auto is_set = [dtype](const Expr& a) { return cast(cast(a, DType::Bool), dtype); };
  return reduce(Reduction::Sum, map(is_set, x), all_dims(x.rank()), false);
}

Value true_positions(const Value& x, std::int64_t count) {
  const Value positions = coordinate(x.graph(), {x.numel()}, 0, DType::Int32);
  return compact(positions.with(Layout::contiguous(x.sizes())), cast(x, DType::Bool), count);
}

Values coordinates_of(Value positions, const Shape& sizes) {
  Values coordinates(sizes.size());
  for (std::int64_t dim = std::ssize(sizes) - 1; dim > 0; --dim) {
    const Value outer = positions / sizes[dim];
    coordinates[dim] = positions - outer * sizes[dim];
    positions = outer;
  }
  coordinates[0] = positions;
  return coordinates;
}

}  // namespace pumice::ops
