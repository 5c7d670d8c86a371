// Operators that move elements about: joining, padding, repeating, flipping and masking.
#include "ops/rearrange.h"

#include <algorithm>

#include "graph/layout.h"
#include "ops/memory_format.h"
#include "ops/promotion.h"

namespace pumice::ops {
namespace {

Layout narrowed(const Layout& layout, std::int64_t dim, std::int64_t start, std::int64_t count) {
  return narrow(Value{.layout = layout}, dim, start, count).layout;
}

Layout layout_like(const Values& inputs, const Shape& sizes) {
  const auto is_last = [](const Value& x) { return is_channels_last(x.layout); };
  return std::ranges::all_of(inputs, is_last) ||
                 std::ranges::any_of(inputs, graph::stays_channels_last)
             ? Layout::dense(sizes, channels_last_order(std::ssize(sizes)))
             : Layout::contiguous(sizes);
}

// A piece of a concatenation, as an expression of one view.
struct Piece {
  Value source;
  Expr expr;

  explicit Piece(const Value& x) : source(x), expr(Expr::argument(0, x.dtype())) {}

  // Looks through a map of one value.
  bool unwrap() {
    const Node& node = *source.node;
    if (!node.as<Map>() || node.inputs.size() != 1 || source.layout != node.layout) return false;
    expr = substitute(expr, {&node.as<Map>()->expr, 1});
    source = node.inputs[0];
    return true;
  }
};

// Two pieces that come from like views of one array are a map of one view, with a dim that steps
// from the first to the second. Unlike an assembly, that fuses into its readers. A rotary embedding
// swaps its halves so.
std::optional<Value> cat_as_map(Piece a, Piece b, std::int64_t dim) {
  constexpr int kMostMaps = 16;  // each deepens an expression
  for (int maps = 0; a.source.node != b.source.node; ++maps) {
    if (maps == kMostMaps || !(a.source.node->id > b.source.node->id ? a : b).unwrap())
      return std::nullopt;
  }
  if (a.source.sizes() != b.source.sizes() || a.source.strides() != b.source.strides()) {
    return std::nullopt;
  }
  Value both = unsqueeze(a.source, dim);
  both.layout.sizes[dim] = 2;
  both.layout.strides[dim] = b.source.layout.offset - a.source.layout.offset;
  const auto choose = [&](const Expr& x, const Expr& which) {
    return where(which == 0, substitute(a.expr, {&x, 1}), substitute(b.expr, {&x, 1}));
  };
  return map(choose, both, coordinate(both.graph(), both.sizes(), dim, DType::Int32));
}

}  // namespace

Value cat(const Values& tensors, std::int64_t dim) {
  check(!tensors.empty(), Fault::Value, "needs at least one tensor");
  const DType dtype = result_type(tensors);
  Values pieces;
  for (const Value& x : tensors) {
    check(x.rank() > 0, "a 0-d tensor cannot be concatenated");
    // PyTorch lets a tensor of sizes [0] stand among tensors of any sizes.
    if (x.sizes() != Shape{0}) pieces.push_back(x);
  }
  if (pieces.empty()) return cast(tensors[0], dtype);

  dim = wrap_dim(dim, pieces[0].rank());
  const Dims others = other_dims({dim}, pieces[0].rank());
  Shape sizes = pieces[0].sizes();
  sizes[dim] = 0;
  for (const Value& x : pieces) {
    check(x.rank() == pieces[0].rank() && pick(x.sizes(), others) == pick(sizes, others),
          "sizes {} and {} must match except in dim {}", pieces[0].sizes(), x.sizes(), dim);
    sizes[dim] += x.size(dim);
  }
  const Layout layout = layout_like(tensors, sizes);
  if (layout.numel() > 0) {
    const auto is_empty = [](const Value& x) { return x.numel() == 0; };
    pieces.erase(std::ranges::remove_if(pieces, is_empty).begin(), pieces.end());
  }
  if (pieces.size() == 1) return copy(cast(pieces[0], dtype), layout.order());
  if (pieces.size() == 2 && is_computed(*pieces[0].node) && layout.numel() > 0) {
    const auto joined =
        cat_as_map(Piece(cast(pieces[0], dtype)), Piece(cast(pieces[1], dtype)), dim);
    if (joined) return copy(reshape(*joined, sizes), layout.order());
  }
  std::vector<Layout> regions;
  for (std::int64_t start = 0; const Value& x : pieces) {
    regions.push_back(narrowed(layout, dim, start, x.size(dim)));
    start += x.size(dim);
  }
  return assemble(dtype, layout, pieces, regions);
}

Value constant_pad(const Value& self, const Ints& pad, const Value& value) {
  check(pad.size() % 2 == 0 && std::ssize(pad) / 2 <= self.rank(),
        "padding {} does not suit sizes {}", pad, self.sizes());
  self.graph().check_fits(value, self.dtype());
  Value kept = self;
  Shape sizes = self.sizes();
  Ints before(sizes.size(), 0);
  for (std::int64_t i = 0, dim = self.rank() - 1; i < std::ssize(pad); i += 2, --dim) {
    const std::int64_t cut = std::max<std::int64_t>(-pad[i], 0);
    const std::int64_t count = sizes[dim] - cut + std::min<std::int64_t>(pad[i + 1], 0);
    check(count >= 0, "padding {} crops more than sizes {} hold", pad, self.sizes());
    kept = narrow(kept, dim, cut, count);
    before[dim] = pad[i] + cut;
    sizes[dim] += pad[i] + pad[i + 1];
  }

  // Peel the borders off dim by dim, so that each element is written once.
  const Layout layout = layout_like({self}, sizes);
  Layout inside = layout;
  std::vector<Layout> regions;
  for (std::int64_t dim = 0; dim < self.rank(); ++dim) {
    const std::int64_t end = before[dim] + kept.size(dim);
    regions.push_back(narrowed(inside, dim, 0, before[dim]));
    regions.push_back(narrowed(inside, dim, end, sizes[dim] - end));
    inside = narrowed(inside, dim, before[dim], kept.size(dim));
  }
  Values pieces(regions.size(), cast(value, self.dtype()));
  pieces.push_back(kept);
  regions.push_back(inside);
  return assemble(self.dtype(), layout, pieces, regions);
}

namespace {

Value repeat(const Value& self, const Ints& repeats) {
  check(std::ssize(repeats) >= self.rank(), "repeats {} have fewer dims than sizes {}", repeats,
        self.sizes());
  Value x = self;
  while (x.rank() < std::ssize(repeats)) x = unsqueeze(x, 0);
  Layout tiled{.offset = x.layout.offset};
  Shape sizes;
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) {
    tiled.sizes.insert(tiled.sizes.end(), {repeats[dim], x.size(dim)});
    tiled.strides.insert(tiled.strides.end(), {0, x.strides()[dim]});
    sizes.push_back(repeats[dim] * x.size(dim));
  }
  return reshape(copy_as(x.with(tiled), MemoryFormat::Contiguous), sizes);
}

Value flip(const Value& self, const Dims& dims) {
  Value x = self;
  for (const std::int64_t dim : wrap_dims(dims, self.rank())) {
    if (x.size(dim) > 1) x = narrow(x, dim, x.size(dim) - 1, x.size(dim), -1);
  }
  return copy(x);
}

Value roll(const Value& self, const Ints& shifts, const Dims& dims) {
  check(!shifts.empty() && shifts.size() == std::max<std::size_t>(dims.size(), 1),
        "shifts {} and dims {} must pair up", shifts, dims);
  if (dims.empty()) return reshape(roll(reshape(self, {self.numel()}), shifts, {0}), self.sizes());
  check(self.rank() > 0, Fault::Index, "a 0-d tensor has no dim to roll");
  Value x = self;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const std::int64_t dim = wrap_dim(dims[i], x.rank());
    if (x.numel() == 0) continue;
    const std::int64_t size = x.size(dim);
    const std::int64_t tail = (shifts[i] % size + size) % size;
    x = cat({narrow(x, dim, size - tail, tail), narrow(x, dim, 0, size - tail)}, dim);
  }
  return x;
}

// Zeroes the elements for which keep(column - row, diagonal) is false.
template <class Keep>
Value triangle(const Value& self, const Value& diagonal) {
  check(self.rank() >= 2, "needs at least 2 dims, got sizes {}", self.sizes());
  const auto along = [&](std::int64_t dim) {
    return coordinate(self.graph(), self.sizes(), self.rank() + dim);
  };
  const auto masked = [](const Expr& row, const Expr& column, const Expr& k, const Expr& x) {
    return where(Keep()(column - row, k), x, Expr::constant(0, x.dtype()));
  };
  return contiguous(map(masked, along(-2), along(-1), cast(diagonal, DType::Int64), self));
}

const Family kRearrange([](Registry& ops) {
  ops.define("cat(Tensor[] tensors, int dim=0) -> Tensor", cat).casts_output = true;
  ops.define("constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor", constant_pad);
  ops.define("repeat(Tensor self, SymInt[] repeats) -> Tensor", repeat);
  ops.define("flip(Tensor self, int[] dims) -> Tensor", flip);
  ops.define("roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", roll);
  ops.define("tril(Tensor self, SymInt diagonal=0) -> Tensor", triangle<std::less_equal<>>);
  ops.define("triu(Tensor self, SymInt diagonal=0) -> Tensor", triangle<std::greater_equal<>>);
});

}  // namespace
}  // namespace pumice::ops
