#include "ops/padding.h"

#include <algorithm>

#include "ops/memory_format.h"
#include "ops/sampling.h"
#include "ops/views.h"

namespace pumice::ops {
namespace {

// One padded dim.
struct PaddedDim {
  std::int64_t dim;
  std::int64_t size;  // before padding
  std::int64_t before;
  std::int64_t padded;
};

std::vector<PaddedDim> checked_sides(Border border, const Value& self, const Ints& pad) {
  const std::int64_t spatial = std::ssize(pad) / 2;
  check(pad.size() % 2 == 0 && (self.rank() == spatial + 1 || self.rank() == spatial + 2),
        "padding {} needs a {}D or {}D input, got sizes {}", pad, spatial + 1, spatial + 2,
        self.sizes());
  check(numel(Shape(self.sizes().end() - spatial - 1, self.sizes().end())) > 0,
        "only the batch may be empty, got sizes {}", self.sizes());
  std::vector<PaddedDim> sides;
  for (std::int64_t i = 0, dim = self.rank() - 1; i < std::ssize(pad); i += 2, --dim) {
    const std::int64_t size = self.size(dim);
    const auto [least, most] = std::minmax(pad[i], pad[i + 1]);
    check(border == Border::Replicate || most < size + (border == Border::Wrap ? 1 : 0),
          "padding {} reaches past the far side of sizes {}", pad, self.sizes());
    check(-INT32_MAX <= least && most <= INT32_MAX, "padding {} is too large", pad);
    check(size + least + most > 0, "padding {} leaves nothing of sizes {}", pad, self.sizes());
    sides.push_back({dim, size, pad[i], size + least + most});
  }
  return sides;
}

// The element that stands at a place outside the size.
Expr source_of(Border border, const Expr& place, const Expr& size) {
  if (border == Border::Replicate) return clamped_index(place, size);
  if (border == Border::Reflect) return size - 1 - abs(size - 1 - abs(place));
  return where(place < 0, place + size, where(place < size, place, place - size));
}

// The gradient at `start` + `step` * i for each element i from `first` to `last`.
Tap strip(const Value& grad, const PaddedDim& side, const Value& start, const Value& step,
          const Value& first, const Value& last) {
  const Value i = places(grad.graph(), side.size, side.dim, grad.rank());
  const auto is_inside = [&](const Expr& place, const Expr& low, const Expr& high) {
    return cast((low <= place) & (place <= high), widened(grad.dtype()));
  };
  return tap_within(start + step * i, side.padded, map(is_inside, i, first, last));
}

// Tap 0 is the element itself, and taps 1 and 2 are its mirror images.
Value reflected_gradient(const Value& grad, const PaddedDim& side) {
  const auto tap = [&](const Value& k) {
    const auto by_tap = [&](std::int64_t own, std::int64_t left, std::int64_t right) {
      const auto choose = [](const Expr& which, const Expr& a, const Expr& b, const Expr& c) {
        return where(which == 0, a, where(which == 1, b, c));
      };
      Graph& graph = grad.graph();
      return map(choose, k, whole_number(graph, own), whole_number(graph, left),
                 whole_number(graph, right));
    };
    const std::int64_t last = side.size - 1;
    return strip(grad, side, by_tap(side.before, side.before, side.before + 2 * last),
                 by_tap(1, -1, -1), by_tap(0, 1, 0), by_tap(last, last, last - 1));
  };
  return filtered(grad, {side.dim, 3, tap});
}

// The first and last elements take the sums of their margins.
Value replicated_gradient(const Value& grad, const PaddedDim& side) {
  Graph& graph = grad.graph();
  const auto margin = [&](std::int64_t start, std::int64_t end) {
    const Value part =
        slice(grad, side.dim, std::max<std::int64_t>(start, 0), std::max<std::int64_t>(end, 0), 1);
    return reduce(Reduction::Sum, widen(part), {side.dim}, true);
  };
  const Value i = places(graph, side.size, side.dim, grad.rank());
  const auto own = [&](const Value& /*k*/) {
    return tap_within(i + whole_number(graph, side.before), side.padded,
                      graph.number(1, widened(grad.dtype())));
  };
  const auto total = [](const Expr& inner, const Expr& left, const Expr& right, const Expr& place,
                        const Expr& last) {
    return inner + where(place == 0, left, 0) + where(place == last, right, 0);
  };
  return map(total, filtered(grad, {side.dim, 1, own}), margin(0, side.before),
             margin(side.before + side.size, side.padded), i, whole_number(graph, side.size - 1));
}

Value border_pad_backward(Border border, const Value& grad, const Value& self, const Ints& pad) {
  const std::vector<PaddedDim> sides = checked_sides(border, self, pad);
  Shape sizes = self.sizes();
  for (const PaddedDim& side : sides) sizes[side.dim] = side.padded;
  check(grad.sizes() == sizes, "expected a gradient of sizes {}, got {}", sizes, grad.sizes());
  Value sum = grad;
  for (const PaddedDim& side : sides) {
    sum =
        border == Border::Reflect ? reflected_gradient(sum, side) : replicated_gradient(sum, side);
  }
  return in_format_of(self, cast(sum, self.dtype()));
}

void define_border(Registry& ops, std::string_view name, Border border, std::int64_t spatial) {
  const auto checked = [spatial](const Ints& pad) {
    check(std::ssize(pad) == 2 * spatial, "padding must have {} values, got {}", 2 * spatial, pad);
    return pad;
  };
  const std::string tail = fmt::format("Tensor self, SymInt[{}] padding) -> Tensor", 2 * spatial);
  ops.define(
      fmt::format("{}_pad{}d({}", name, spatial, tail),
      [=](const Value& self, const Ints& pad) { return border_pad(border, self, checked(pad)); });
  ops.define(fmt::format("{}_pad{}d_backward(Tensor grad_output, {}", name, spatial, tail),
             [=](const Value& grad, const Value& self, const Ints& pad) {
               return border_pad_backward(border, grad, self, checked(pad));
             });
}

const Family kPadding([](Registry& ops) {
  for (const std::int64_t spatial : {1, 2, 3}) {
    define_border(ops, "reflection", Border::Reflect, spatial);
    define_border(ops, "replication", Border::Replicate, spatial);
  }
});

}  // namespace

Value border_pad(Border border, const Value& self, const Ints& pad) {
  Graph& graph = self.graph();
  Value x = self;
  Dims dims;
  Values indices;
  for (PaddedDim side : checked_sides(border, self, pad)) {
    if (border == Border::Wrap) {
      // What is cropped does not wrap around.
      const std::int64_t start = std::max<std::int64_t>(-side.before, 0);
      x = slice(x, side.dim, start, std::min(side.size, side.padded - side.before), 1);
      side.size = x.size(side.dim);
      side.before += start;
    }
    const auto source = [&](const Expr& place, const Expr& before, const Expr& size) {
      return source_of(border, place - before, size);
    };
    dims.push_back(side.dim);
    indices.push_back(map(source, places(graph, side.padded, side.dim, self.rank()),
                          whole_number(graph, side.before), whole_number(graph, side.size)));
  }
  const Value result = look_up(x, dims, indices);
  const bool is_batch = self.rank() == std::ssize(dims) + 2;
  return is_batch && border != Border::Wrap ? in_format_of(self, result) : result;
}

}  // namespace pumice::ops
