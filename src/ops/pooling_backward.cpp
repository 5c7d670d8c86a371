// The gradients of pooling and of `unfold`. Each element gathers from the windows that hold it, so
// nothing is scattered and the order of each sum is fixed.
#include <algorithm>
#include <numeric>

#include "ops/memory_format.h"
#include "ops/pooling.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

// Up to this many windows are written out in one map. More are a reduction.
constexpr std::int64_t kMostUnrolled = 9;

// The windows along a dim. In units of 1 / `parts` of an element, window i spans `extent` from
// i * step. It is rounded outwards, and then moved back by the padding.
struct Cover {
  std::int64_t dim;
  std::int64_t windows;
  std::int64_t step;
  std::int64_t extent;
  std::int64_t padding = 0;
  std::int64_t parts = 1;

  // The most windows that hold one element.
  std::int64_t depth() const { return std::min(windows, ceil_div(extent + parts - 1, step)); }
};
using Covers = SmallVector<Cover, 3>;

// A window that may hold an element. Each value runs along the cover's dim.
struct Candidate {
  Value position;  // of the element
  Value window;    // always in range
  Value is_real;   // false where there are fewer windows than the depth
  Value start;
  Value end;
};
using Candidates = SmallVector<Candidate, 3>;

// The window that is `back` before the last one to start by each element.
Candidate find_candidate(const Cover& cover, const Value& position, const Value& back) {
  const auto number = [&](std::int64_t n) { return position.graph().number(n, position.dtype()); };
  const auto [step, padding, parts] =
      std::tuple(number(cover.step), number(cover.padding), number(cover.parts));
  const auto last = [](const Expr& at, const Expr& by, const Expr& pad, const Expr& unit,
                       const Expr& most) {
    return minimum(((at + pad + 1) * unit - 1) / by, most);
  };
  const Value index = map(last, position, step, padding, parts, number(cover.windows - 1)) - back;
  const Value window = map([](const Expr& i) { return maximum(i, 0); }, index);
  const auto edge = [&](std::int64_t past) {
    return (window * step + number(past)) / parts - padding;
  };
  return {position, window, map([](const Expr& i) { return i >= 0; }, index), edge(0),
          edge(cover.extent + cover.parts - 1)};
}

// Reads a value that has an element for each window, at each element's candidate.
Value at_windows(const Value& x, const Covers& covers, const Candidates& candidates) {
  Value start = x;
  Gather steps{.wraps = false};
  Values indices;
  for (std::size_t i = 0; i < covers.size(); ++i) {
    steps.steps.push_back({covers[i].windows, x.strides()[covers[i].dim]});
    start = narrow(start, covers[i].dim, 0, 1);
    indices.push_back(candidates[i].window);
  }
  Shape sizes = start.sizes();
  for (const Value& index : indices) sizes = broadcast_shapes(sizes, index.sizes());
  return gather(expand(start, sizes), indices, steps);
}

Value masked(const Value& is_kept, const Value& x) {
  return map([](const Expr& keep, const Expr& value) { return where(keep, value, 0); }, is_kept, x);
}

// For each element of an array of `sizes`, sums a term over its candidates.
Value sum_over_windows(Graph& graph, const Shape& sizes, const Covers& covers,
                       const std::function<Value(const Candidates&)>& term) {
  Shape depths;
  bool is_small = numel(sizes) <= INT32_MAX;
  for (const Cover& cover : covers) {
    depths.push_back(cover.depth());
    is_small &=
        (sizes[cover.dim] + 2 * cover.padding + 2) * cover.parts + cover.extent <= INT32_MAX;
  }
  const DType counter = is_small ? DType::Int32 : DType::Int64;
  const auto term_at = [&](const Values& backs) {
    Candidates candidates;
    for (std::size_t i = 0; i < covers.size(); ++i) {
      Shape along(sizes.size(), 1);
      along[covers[i].dim] = sizes[covers[i].dim];
      const Value position = coordinate(graph, along, covers[i].dim, counter);
      candidates.push_back(find_candidate(covers[i], position, backs[i]));
    }
    Value value = term(candidates);
    for (const Candidate& candidate : candidates) value = masked(candidate.is_real, value);
    return value;
  };

  Values backs(covers.size());
  if (numel(depths) > kMostUnrolled) {
    for (std::int64_t i = 0; i < std::ssize(covers); ++i) {
      Shape along(covers.size() + sizes.size(), 1);
      along[i] = depths[i];
      backs[i] = coordinate(graph, along, i, counter);
    }
    return reduce(Reduction::Sum, term_at(backs), all_dims(std::ssize(covers)), false);
  }
  std::optional<Value> sum;
  for (std::int64_t which = 0; which < numel(depths); ++which) {
    for (std::int64_t i = 0, rest = which; i < std::ssize(covers); rest /= depths[i++]) {
      backs[i] = graph.number(rest % depths[i], counter);
    }
    sum = sum ? *sum + term_at(backs) : term_at(backs);
  }
  return *sum;
}

Value holds(const Candidate& candidate) {
  return map(std::less(), candidate.position, candidate.end);
}

Covers sliding_covers(const Value& self, const PoolGeometry& geometry) {
  Covers covers;
  for (std::int64_t i = 0, spatial = std::ssize(geometry.sizes); i < spatial; ++i) {
    const Window& window = geometry.windows[i];
    covers.push_back({self.rank() - spatial + i, geometry.sizes[i], window.stride, window.extent(),
                      window.padding});
  }
  return covers;
}

Covers adaptive_covers(const Value& grad, const Value& self, std::int64_t spatial) {
  check(grad.rank() >= spatial && (grad.numel() > 0 || self.numel() == 0),
        "a gradient of sizes {} does not fit an input of sizes {}", grad.sizes(), self.sizes());
  const Shape sizes(grad.sizes().end() - spatial, grad.sizes().end());
  Covers covers = sliding_covers(self, adaptive_windows(self, spatial, sizes));
  for (Cover& cover : covers) {
    const std::int64_t common = std::gcd(self.size(cover.dim), cover.windows);
    cover.step = cover.extent = self.size(cover.dim) / common;
    cover.parts = cover.windows / common;
  }
  return covers;
}

// Sums `term` into the input's gradient.
Value input_gradient(const Value& grad, const Value& self, const Covers& covers, bool keeps_format,
                     const std::function<Value(const Candidates&)>& term) {
  check_floating(self);
  Shape pooled = self.sizes();
  for (const Cover& cover : covers) pooled[cover.dim] = cover.windows;
  check(grad.dtype() == self.dtype() && grad.sizes() == pooled,
        "expected a gradient of {} {}, got {} {}", self.dtype(), pooled, grad.dtype(),
        grad.sizes());
  const Value sum = self.numel() == 0 ? full(self.graph(), self.sizes(), 0, self.dtype())
                                      : sum_over_windows(self.graph(), self.sizes(), covers, term);
  const bool is_last =
      keeps_format && self.rank() == std::ssize(covers) + 2 && is_channels_last(self.layout);
  return arranged(cast(sum, self.dtype()),
                  is_last ? channels_last_order(self.rank()) : all_dims(self.rank()));
}

Value max_gradient(const Value& grad, const Value& self, const Covers& covers, const Value& indices,
                   bool keeps_format) {
  check(indices.dtype() == DType::Int64 && indices.sizes() == grad.sizes(),
        "expected indices of int64 {}, got {} {}", grad.sizes(), indices.dtype(), indices.sizes());
  return input_gradient(grad, self, covers, keeps_format, [&](const Candidates& candidates) {
    Value place = candidates[0].position;
    for (std::size_t i = 1; i < covers.size(); ++i) {
      place = place * self.size(covers[i].dim) + candidates[i].position;
    }
    const auto if_chosen = [](const Expr& g, const Expr& index, const Expr& own) {
      return where(cast(index, own.dtype()) == own, widen(g), 0);
    };
    return map(if_chosen, at_windows(grad, covers, candidates),
               at_windows(indices, covers, candidates), place);
  });
}

// Without a divisor, each window divides by the elements that it covers.
Value mean_gradient(const Value& grad, const Value& self, const Covers& covers, bool counts_padding,
                    std::optional<std::int64_t> divisor) {
  check(divisor != 0, "divisor_override must not be zero");
  return input_gradient(grad, self, covers, covers.size() == 2, [&](const Candidates& candidates) {
    const Value share = widen(at_windows(grad, covers, candidates));
    const auto number = [&](std::int64_t n) {
      return self.graph().number(n, candidates[0].end.dtype());
    };
    const auto overlap = [](const Expr& start, const Expr& end, const Expr& low, const Expr& high) {
      return minimum(end, high) - maximum(start, low);
    };
    Value count = number(divisor.value_or(1));
    for (std::size_t i = 0; !divisor && i < covers.size(); ++i) {
      const std::int64_t margin = counts_padding ? covers[i].padding : 0;
      count = count * map(overlap, candidates[i].start, candidates[i].end, number(-margin),
                          number(self.size(covers[i].dim) + margin));
    }
    Value value = share / cast(count, share.dtype());
    for (const Candidate& candidate : candidates) value = masked(holds(candidate), value);
    return value;
  });
}

Value unfold_backward(const Value& grad, const Shape& sizes, std::int64_t dim, std::int64_t size,
                      std::int64_t step) {
  Graph& graph = grad.graph();
  dim = wrap_dim(dim, std::ssize(sizes));
  if (grad.numel() == 0) return contiguous(full(graph, sizes, 0, grad.dtype()));
  if (sizes.empty()) return copy(reshape(grad, {}));
  check(step > 0 && size <= sizes[dim], "windows of size {} and step {} do not fit sizes {}", size,
        step, sizes);
  const Cover cover{dim, (sizes[dim] - size) / step + 1, step, size};
  Shape unfolded = sizes;
  unfolded[dim] = cover.windows;
  unfolded.push_back(size);
  check(grad.sizes() == unfolded, "expected a gradient of sizes {}, got {}", unfolded,
        grad.sizes());

  const Value sum = sum_over_windows(graph, sizes, {cover}, [&](const Candidates& candidates) {
    const Candidate& found = candidates[0];
    const Value start = narrow(select(grad, grad.rank() - 1, 0), dim, 0, 1);
    const Gather steps{{{cover.windows, grad.strides()[dim]}, {size, grad.strides().back()}},
                       false};
    const Values indices{found.window, masked(holds(found), found.position - found.start)};
    const Shape all = broadcast_shapes(sizes, found.window.sizes());
    return masked(holds(found), widen(gather(expand(start, all), indices, steps)));
  });
  return contiguous(cast(sum, grad.dtype()));
}

void define_gradients(Registry& ops, int spatial) {
  const auto schema = [&](std::string_view name, std::string_view rest) {
    const std::string text =
        fmt::format("{}{{0}}d{}_backward(Tensor grad_output, Tensor self{}) -> Tensor", name,
                    name == "max_pool" ? "_with_indices" : "", rest);
    return fmt::format(fmt::runtime(text), spatial);
  };
  const std::string windows = ", int[{0}] kernel_size, int[{0}] stride, int[{0}] padding, ";
  ops.define(schema("max_pool", windows + "int[{0}] dilation, bool ceil_mode, Tensor indices"),
             [=](const Value& grad, const Value& self, const Ints& size, const Ints& stride,
                 const Ints& padding, const Ints& dilation, bool ceil_mode, const Value& indices) {
               const PoolGeometry geometry =
                   sliding_windows(self, spatial, size, stride, padding, dilation, ceil_mode);
               return max_gradient(grad, self, sliding_covers(self, geometry), indices, true);
             });
  ops.define(
      schema("avg_pool", windows + "bool ceil_mode, bool count_include_pad, int? divisor_override"),
      [=](const Value& grad, const Value& self, const Ints& size, const Ints& stride,
          const Ints& padding, bool ceil_mode, bool counts_padding,
          std::optional<std::int64_t> divisor) {
        const PoolGeometry geometry =
            sliding_windows(self, spatial, size, stride, padding, {1}, ceil_mode);
        return mean_gradient(grad, self, sliding_covers(self, geometry), counts_padding, divisor);
      });
  ops.define(schema("adaptive_max_pool", ", Tensor indices"),
             [=](const Value& grad, const Value& self, const Value& indices) {
               return max_gradient(grad, self, adaptive_covers(grad, self, spatial), indices,
                                   spatial == 2);
             });
  ops.define(schema("_adaptive_avg_pool", ""), [=](const Value& grad, const Value& self) {
    return mean_gradient(grad, self, adaptive_covers(grad, self, spatial), false, std::nullopt);
  });
}

const Family kPoolingGradients([](Registry& ops) {
  for (const int spatial : {2, 3}) define_gradients(ops, spatial);
  ops.define(
      "unfold_backward(Tensor grad_in, SymInt[] input_sizes, int dim, int size, int step) -> "
      "Tensor",
      unfold_backward);
});

}  // namespace
}  // namespace pumice::ops
