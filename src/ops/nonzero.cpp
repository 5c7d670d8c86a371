#include "ops/nonzero.h"

#include "graph/scan.h"
#include "ops/rearrange.h"

namespace pumice::ops {
namespace {

// The row-major positions of the elements that are not zero.
Value nonzero_positions(const Value& x) {
  Graph& graph = x.graph();
  const auto is_set = [](const Expr& a) { return cast(cast(a, DType::Bool), DType::Int64); };
  const Value flags = map(is_set, reshape(x, {x.numel()}));
  const std::int64_t count = graph.read_back(reduce(Reduction::Sum, flags, {0}, false)).to_int();

  // Each position goes to its rank among those that are set. The others all go to slot 0.
  const Value slots = scan(kernels::Scan::Sum, flags, 0) * flags;
  const Value empty = copy(full(graph, {count + 1}, 0, DType::Int64));
  const Value filled = update(empty, {flags.sizes(), {0}}, coordinate(graph, flags.sizes(), 0),
                              {slots}, {{{count + 1, 1}}, false});
  return narrow(filled, 0, 1, count);
}

Value nonzero(const Value& self) {
  if (self.rank() == 0)
    return full(self.graph(), {nonzero_positions(self).size(0), 0}, 0, DType::Int64);
  Values columns = nonzero_coordinates(self);
  for (Value& column : columns) column = unsqueeze(column, 1);
  return cat(columns, 1);
}

Value masked_select(const Value& self, const Value& mask) {
  check(mask.dtype() == DType::Bool, "the mask must be bool, got {}", mask.dtype());
  const Shape sizes = broadcast_shapes(self.sizes(), mask.sizes());
  const Value positions = nonzero_positions(expand(mask, sizes));
  const Value flat = reshape(expand(self, sizes), {numel(sizes)});
  return gather(flat.with({positions.sizes(), {0}, flat.layout.offset}), {positions},
                {{{flat.size(0), flat.strides()[0]}}, false});
}

const Family kNonzero([](Registry& ops) {
  ops.define("nonzero(Tensor self) -> Tensor", nonzero);
  ops.define("masked_select(Tensor self, Tensor mask) -> Tensor", masked_select);
});

}  // namespace

Values nonzero_coordinates(const Value& x) {
  Value rest = nonzero_positions(x);
  Values coordinates(x.rank());
  for (std::int64_t dim = x.rank() - 1; dim > 0; --dim) {
    const Value outer = rest / x.size(dim);
    coordinates[dim] = rest - outer * x.size(dim);
    rest = outer;
  }
  coordinates[0] = rest;
  return coordinates;
}

}  // namespace pumice::ops
