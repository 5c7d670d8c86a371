// Sampling images and volumes at the places that a grid gives.
#include "graph/accumulate.h"
#include "ops/memory_format.h"
#include "ops/rearrange.h"
#include "ops/reductions.h"
#include "ops/sampling.h"

namespace pumice::ops {
namespace {

// Both in PyTorch's order.
enum class Blend : std::uint8_t { Linear, Nearest, Cubic };
enum class Outside : std::uint8_t { Zeros, Border, Reflection };

constexpr double kSharpness = -0.75;

struct Sampler {
  Value input;
  Value grid;
  Blend blend;
  Outside outside;
  bool aligns_corners;

  std::int64_t spatial() const { return input.rank() - 2; }
  DType real() const { return widened(input.dtype()); }

  // From the grid's -1 to 1, to places in which element i lies at i.
  Expr stretch(const Expr& size) const { return (aligns_corners ? size - 1 : size) * 0.5; }
  Expr unfolded(const Expr& x, const Expr& size) const {
    const Expr place = (widen(x) + 1) * stretch(size);
    return aligns_corners ? place : place - 0.5;
  }

  struct Folded {
    Expr place;
    Expr direction;  // in which it moves: 1, -1, or 0 at the border
  };

  // Brings a place inside, unless what is outside counts as zeros.
  Folded folded(Expr place, const Expr& size) const {
    Expr direction = Expr::constant(1, real());
    if (outside == Outside::Zeros) return {place, direction};
    if (outside == Outside::Reflection) {
      const double edge = aligns_corners ? 0 : -0.5;
      const Expr span = 2 * stretch(size);
      const Expr rest = fmod(abs(place - edge), 2 * span);
      direction = where((place < edge) != (rest >= span), -direction, direction);
      place = where(rest >= span, 2 * span - rest, rest) + edge;
    }
    return {where(place > 0, minimum(place, size - 1), 0),
            where((place > 0) & (place < size - 1), direction, 0)};
  }

  // Cubic sampling folds each tap, and the others fold the place between the taps.
  Folded centre(const Expr& x, const Expr& size) const {
    if (blend == Blend::Cubic) return {unfolded(x, size), Expr::constant(1, real())};
    return folded(unfolded(x, size), size);
  }

  Expr index(const Expr& centre, const Expr& k, const Expr& size) const {
    if (blend == Blend::Nearest) return cast(round(centre), DType::Int32);
    const Expr place = floor(centre) + cast(k, real());
    return cast(blend == Blend::Cubic ? folded(place - 1, size).place : place, DType::Int32);
  }

  Expr weight(const Expr& centre, const Expr& k) const {
    if (blend == Blend::Nearest) return Expr::constant(1, real());
    const Expr past = centre - floor(centre);
    if (blend == Blend::Cubic) return cubic_weight(past - cast(k - 1, real()), kSharpness);
    return where(k == 0, 1 - past, past);
  }

  // The derivative of the weight by the centre.
  Expr slope(const Expr& centre, const Expr& k) const {
    if (blend == Blend::Nearest) return Expr::constant(0, real());
    if (blend == Blend::Linear) return cast(2 * k - 1, real());
    return cubic_slope(centre - floor(centre) - cast(k - 1, real()), kSharpness);
  }

  // The grid's last dim holds x first, which is the input's last dim.
  Filter filter(std::int64_t axis, bool differentiates) const {
    const std::int64_t dim = input.rank() - 1 - axis;
    const Value x = unsqueeze(select(grid, grid.rank() - 1, axis), 1);
    const Value size = input.graph().number(input.size(dim), real());
    const auto tap = [=, *this](const Value& k) {
      const auto where_to = [&](const Expr& at, const Expr& tap_number, const Expr& n) {
        return index(centre(at, n).place, tap_number, n);
      };
      const auto how_much = [&](const Expr& at, const Expr& tap_number, const Expr& n) {
        const auto [place, direction] = centre(at, n);
        return differentiates ? slope(place, tap_number) * direction * stretch(n)
                              : weight(place, tap_number);
      };
      return tap_within(map(where_to, x, k, size), input.size(dim), map(how_much, x, k, size));
    };
    return {dim, blend == Blend::Nearest ? 1 : blend == Blend::Linear ? 2 : 4, tap};
  }

  // The samples, or their derivatives by one of the grid's coordinates.
  Value samples(std::optional<std::int64_t> by = {}) const {
    std::vector<Filter> filters;
    filters.reserve(spatial());
    for (std::int64_t axis = 0; axis < spatial(); ++axis) {
      filters.push_back(filter(axis, axis == by));
    }
    return filtered(input, filters);
  }
};

Sampler checked(const Value& input, const Value& grid, std::int64_t spatial, Blend blend,
                Outside outside, bool aligns_corners) {
  check(input.rank() == spatial + 2 && grid.rank() == spatial + 2 && grid.size(-1) == spatial &&
            grid.size(0) == input.size(0),
        "a grid of sizes {} does not sample {} dims of sizes {}", grid.sizes(), spatial,
        input.sizes());
  check(numel(Shape(input.sizes().begin() + 2, input.sizes().end())) > 0,
        "spatial dims must not be empty, got sizes {}", input.sizes());
  check(blend <= Blend::Cubic && outside <= Outside::Reflection,
        "there is no interpolation mode {} with padding mode {}", static_cast<int>(blend),
        static_cast<int>(outside));
  check_floating(input);
  check(grid.dtype() == input.dtype(), "the grid is {}, but the input is {}", grid.dtype(),
        input.dtype());
  return {input, grid, blend, outside, aligns_corners};
}

// kSpatial is 0 if the input decides.
template <int kSpatial>
Value grid_sample(const Value& input, const Value& grid, Blend blend, Outside outside,
                  bool aligns_corners) {
  const std::int64_t spatial = kSpatial > 0 ? kSpatial : input.rank() == 5 ? 3 : 2;
  const Sampler sampler = checked(input, grid, spatial, blend, outside, aligns_corners);
  return contiguous(cast(sampler.samples(), input.dtype()));
}

// Adds each sample's gradient to the elements that it blends, for all channels at once.
Value input_gradient(const Value& grad, const Sampler& sampler) {
  Graph& graph = grad.graph();
  const Value& input = sampler.input;
  const std::int64_t rank = input.rank();
  Value pixel = places(graph, input.size(0), 0, rank);
  Value weight = graph.number(1, sampler.real());
  for (std::int64_t axis = sampler.spatial() - 1; axis >= 0; --axis) {
    const Filter filter = sampler.filter(axis, false);
    const Tap tap = filter.tap(places(graph, filter.taps, 0, rank + 1 + axis));
    pixel = pixel * input.size(filter.dim) + tap.index;
    weight = weight * tap.weight;
  }
  const Value shares = map(weighted, grad, weight);
  const std::int64_t channel = shares.rank() - rank + 1;
  Dims order = other_dims({channel}, shares.rank());
  order.push_back(channel);

  const Layout layout = Layout::dense(input.sizes(), channels_last_order(rank));
  const Shape table{input.numel() / input.size(1), input.size(1)};
  check(table[0] <= INT32_MAX, Fault::Unsupported, "{} pixels are too many", table[0]);
  const Places picks = Places::across(table, {0}, {select(pixel, channel, 0)}, 0, false);
  const Value sums =
      accumulate_at(full(graph, table, 0, sampler.real()), picks, permute(shares, order));
  return contiguous(cast(contiguous(sums).with(layout), input.dtype()));
}

Value grid_gradient(const Value& grad, const Sampler& sampler) {
  Values parts;
  for (std::int64_t axis = 0; axis < sampler.spatial(); ++axis) {
    const Value sum = reduce(Reduction::Sum, widen(grad) * sampler.samples(axis), {1}, false);
    parts.push_back(unsqueeze(cast(sum, sampler.grid.dtype()), sum.rank()));
  }
  return contiguous(cat(parts, -1));
}

template <int kSpatial>
Values grid_sample_backward(const Value& grad, const Value& input, const Value& grid, Blend blend,
                            Outside outside, bool aligns_corners, const Ints& wanted) {
  const Sampler sampler = checked(input, grid, kSpatial, blend, outside, aligns_corners);
  Shape sizes(grid.sizes().begin(), grid.sizes().end() - 1);
  sizes.insert(sizes.begin() + 1, input.size(1));
  check(grad.sizes() == sizes, "expected a gradient of sizes {}, got {}", sizes, grad.sizes());
  const auto zeros = [](const Value& x) { return full(x.graph(), x.sizes(), 0, x.dtype()); };
  if (grad.numel() == 0) return {zeros(input), zeros(grid)};
  return {wanted.at(0) != 0 ? input_gradient(grad, sampler) : Value{},
          grid_gradient(grad, sampler)};
}

// The centres of a dim's elements, from -1 to 1.
Value centres(const Value& theta, const Shape& size, std::int64_t dim, bool aligns_corners) {
  const std::int64_t count = size[dim];
  const Value i = places(theta.graph(), count, dim - 1, std::ssize(size));
  const Value steps = i * 2 - whole_number(theta.graph(), count - 1);
  return cast(steps, widened(theta.dtype())) / (aligns_corners && count > 1 ? count - 1 : count);
}

Value affine_grid(const Value& theta, const Shape& size, bool aligns_corners) {
  const std::int64_t spatial = std::ssize(size) - 2;
  check((spatial == 2 || spatial == 3) && theta.sizes() == Shape{size[0], spatial, spatial + 1},
        "a theta of sizes {} does not make a grid for sizes {}", theta.sizes(), size);
  check_floating(theta);
  Value matrix = widen(theta);
  for (std::int64_t i = 0; i < spatial; ++i) matrix = unsqueeze(matrix, 1);
  Value grid = select(matrix, spatial + 2, spatial);
  for (std::int64_t axis = 0; axis < spatial; ++axis) {
    grid = grid + select(matrix, spatial + 2, axis) *
                      centres(theta, size, spatial + 1 - axis, aligns_corners);
  }
  return contiguous(cast(grid, theta.dtype()));
}

const Family kGridSample([](Registry& ops) {
  constexpr std::string_view kParameters =
      "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners";
  ops.define(fmt::format("grid_sampler({}) -> Tensor", kParameters), grid_sample<0>);
  ops.define(fmt::format("grid_sampler_2d({}) -> Tensor", kParameters), grid_sample<2>);
  ops.define(fmt::format("grid_sampler_3d({}) -> Tensor", kParameters), grid_sample<3>);
  const auto backward = [&](int spatial) {
    return fmt::format(
        "grid_sampler_{}d_backward(Tensor grad_output, {}, bool[2] output_mask) -> (Tensor, "
        "Tensor)",
        spatial, kParameters);
  };
  ops.define(backward(2), grid_sample_backward<2>);
  ops.define(backward(3), grid_sample_backward<3>);
  ops.define("affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
             affine_grid);
});

}  // namespace
}  // namespace pumice::ops
