// torch.nn.functional.interpolate in every mode, and its gradients.
#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "ops/memory_format.h"
#include "ops/sampling.h"

namespace pumice::ops {
namespace {

using Factor = std::optional<double>;
using Factors = std::vector<Factor>;

// The smooth modes are PyTorch's antialiased ones.
enum class Mode : std::uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothLinear, SmoothCubic };

bool is_nearest(Mode mode) { return mode <= Mode::NearestExact; }
bool is_smooth(Mode mode) { return mode >= Mode::SmoothLinear; }

// How one dim is resized.
class Axis {
 public:
  Axis(Mode mode, const Value& x, std::int64_t dim, std::int64_t in, std::int64_t out,
       bool aligns_corners, Factor factor)
      : graph_(x.graph()),
        mode_(mode),
        real_(is_nearest(mode) ? DType::Float32 : widened(x.dtype())),
        weight_(widened(x.dtype())),
        rank_(x.rank()),
        dim_(dim),
        in_(in),
        out_(out),
        starts_at_corner_(mode == Mode::Nearest || (aligns_corners && !is_smooth(mode))) {
    const auto ratio = [](std::int64_t a, std::int64_t b) {
      return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
    };
    // As on the CPU, these sizes overrule a factor that was rounded down to give them.
    const bool is_plain = (mode == Mode::Nearest && rank_ > 3 && (out == in || out == 2 * in));
    scale_ = factor.value_or(0) > 0 && !is_plain ? 1 / factor.value_or(1) : ratio(in, out);
    if (aligns_corners) scale_ = ratio(in - 1, out - 1);
  }

  std::int64_t dim() const { return dim_; }

  bool changes_nothing() const {
    return in_ == out_ && (scale_ == 1 || mode_ == Mode::Linear || is_smooth(mode_));
  }

  // How many times each element is repeated, if float32 finds just that. Otherwise 0.
  std::int64_t repeats() const {
    const std::int64_t count = out_ / in_;
    const bool is_exact = std::has_single_bit(static_cast<std::uint64_t>(count)) &&
                          count * in_ == out_ && scale_ * static_cast<double>(count) == 1;
    return is_nearest(mode_) && is_exact ? count : 0;
  }

  Value outputs() const { return places(graph_, out_, dim_, rank_); }

  // The input that an output copies, in the nearest modes.
  Value nearest(const Value& output) const {
    const auto index = [&](const Expr& o, const Expr& scale, const Expr& size) {
      const Expr place = cast(o, real_);
      return minimum(cast((starts_at_corner_ ? place : place + 0.5) * scale, DType::Int32),
                     size - 1);
    };
    return map(index, output, real(scale_), whole_number(graph_, in_));
  }

  Filter forward() const {
    if (is_smooth(mode_)) return tabulated(first_input(outputs()), in_, smooth_weights());
    return {dim_, taps(), [*this](const Value& k) { return tap(outputs(), k); }};
  }

  // Each input sums the few outputs that can have read it, so no two threads add to one element.
  Filter backward() const {
    const std::int64_t count = readers();
    const Value input = places(graph_, in_, dim_, rank_);
    const Value first = first_reader(input);
    const Value output = first + places(graph_, count, 0, rank_ + 1);
    const Tap reader = tap_within(output, out_, graph_.number(1, weight_));
    const Tap read = tap(reader.index, places(graph_, taps(), 0, rank_ + 2));
    const auto share = [](const Expr& index, const Expr& weight, const Expr& i, const Expr& valid) {
      return where(index == i, weight * valid, 0);
    };
    const Value shares = map(share, read.index, read.weight, input, reader.weight);
    return tabulated(first, out_, reduce(Reduction::Sum, shares, {0}, false));
  }

 private:
  Value real(double value) const { return graph_.number(value, real_); }

  // How far from an output's centre its inputs lie.
  double reach() const {
    if (is_nearest(mode_)) return 0.5;
    const double own = mode_ == Mode::Linear || mode_ == Mode::SmoothLinear ? 1 : 2;
    return is_smooth(mode_) ? own * std::max(scale_, 1.0) : own;
  }

  std::int64_t taps() const {
    const double span = std::ceil(2 * reach());
    return static_cast<std::int64_t>(is_smooth(mode_) ? std::min<double>(span + 1, in_) : span);
  }

  // Where output 0 lies, if input i lies at i.
  double origin() const {
    if (mode_ == Mode::Nearest) return -0.5;
    return starts_at_corner_ ? 0 : scale_ / 2 - 0.5;
  }

  // Outputs that float32 may misplace.
  double slack() const { return static_cast<double>(out_ >> 21); }
  double inverse_scale() const { return scale_ > 0 ? 1 / scale_ : 0; }
  double reader_offset() const { return -(reach() + origin()) * inverse_scale() - slack(); }

  Value first_reader(const Value& input) const {
    const auto first = [&](const Expr& i, const Expr& step, const Expr& offset) {
      return cast(maximum(cast(i, real_) * step + offset, 0), DType::Int32);
    };
    return map(first, input, real(inverse_scale()), real(reader_offset()));
  }

  // The most outputs that lie from an input's first reader to its last.
  std::int64_t readers() const {
    const auto all = static_cast<double>(out_);
    // The last input is also read by every output that lies beyond it.
    const double at_end = all - (static_cast<double>(in_ - 1) * inverse_scale() + reader_offset());
    const double span = std::max(2 * reach() * inverse_scale() + slack(), at_end) + slack();
    return static_cast<std::int64_t>(std::min(std::ceil(span) + 2, all));
  }

  Value centre(const Value& output) const {
    const auto place = [&](const Expr& o, const Expr& scale) {
      return starts_at_corner_ ? cast(o, real_) * scale : (cast(o, real_) + 0.5) * scale - 0.5;
    };
    return map(place, output, real(scale_));
  }

  Tap tap(const Value& output, const Value& k) const {
    if (is_nearest(mode_)) return {nearest(output) + k, graph_.number(1, weight_)};
    if (!is_smooth(mode_)) return sharp_tap(centre(output), k);
    return {map(clamped_index, first_input(output) + k, whole_number(graph_, in_)),
            look_up(smooth_weights(), {0, dim_ + 1}, {k, output})};
  }

  // Consecutive elements from `first`, with a table of weights whose outermost dim counts them.
  Filter tabulated(const Value& first, std::int64_t size, const Value& weights) const {
    const auto tap = [=, count = whole_number(graph_, size)](const Value& k) {
      return Tap{map(clamped_index, first + k, count), weights};
    };
    return {dim_, weights.size(0), tap};
  }

  Tap sharp_tap(const Value& centre, const Value& k) const {
    const bool is_cubic = mode_ == Mode::Cubic;
    const auto index = [&](const Expr& x, const Expr& tap, const Expr& size) {
      return clamped_index(cast(floor(x), DType::Int32) + (is_cubic ? tap - 1 : tap), size);
    };
    const auto weight = [&](const Expr& x, const Expr& tap) {
      const Expr past = x - floor(x);
      if (is_cubic) return cubic_weight(past - cast(tap - 1, real_), -0.75);
      return where(tap == 0, 1 - past, past);
    };
    return {map(index, centre, k, whole_number(graph_, in_)), map(weight, centre, k)};
  }

  Value first_input(const Value& output) const {
    const auto first = [](const Expr& x, const Expr& reach) {
      return cast(maximum(x - reach + 1, 0), DType::Int32);
    };
    return map(first, centre(output), real(reach()));
  }

  // Of each tap of each output. Those that fall inside the input add up to 1.
  Value smooth_weights() const {
    const auto weight = [&](const Expr& i, const Expr& x, const Expr& narrowing, const Expr& size) {
      const Expr distance = (cast(i, real_) - x) * narrowing;
      const Expr own =
          mode_ == Mode::SmoothCubic ? cubic_weight(distance, -0.5) : maximum(1 - abs(distance), 0);
      return where(i < size, own, 0);
    };
    const Value index = first_input(outputs()) + places(graph_, taps(), 0, rank_ + 1);
    const Value weights = map(weight, index, centre(outputs()), real(1 / std::max(scale_, 1.0)),
                              whole_number(graph_, in_));
    const auto share = [](const Expr& w, const Expr& sum) { return where(sum == 0, 0, w / sum); };
    return map(share, weights, reduce(Reduction::Sum, weights, {0}, true));
  }

  Graph& graph_;
  Mode mode_;
  DType real_;  // of places
  DType weight_;
  std::int64_t rank_;
  std::int64_t dim_;
  std::int64_t in_;
  std::int64_t out_;
  bool starts_at_corner_;
  double scale_;  // inputs for each output
};

struct Resizing {
  Mode mode;
  Ints output_size;
  bool aligns_corners;
  Factors factors;  // one for each spatial dim
};

// The dims that change, innermost first. `x` is the input, or the gradient of the output.
std::vector<Axis> axes_of(const Resizing& how, const Value& x, const Shape& input_sizes) {
  const std::int64_t spatial = std::ssize(how.factors);
  check(std::ssize(how.output_size) == spatial && std::ssize(input_sizes) == spatial + 2,
        "expected a {}D input and {} output sizes, got sizes {} and {}", spatial + 2, spatial,
        input_sizes, how.output_size);
  check(input_sizes[1] > 0, "the input has no channels: sizes {}", input_sizes);
  check(is_floating(x.dtype()) || x.dtype() == DType::UInt8, Fault::NotImplemented,
        "not implemented for {}", x.dtype());
  check(is_floating(x.dtype()) || is_nearest(how.mode), Fault::Unsupported,
        "uint8 is blended in fixed point");
  std::vector<Axis> axes;
  for (std::int64_t i = spatial - 1; i >= 0; --i) {
    check(input_sizes[i + 2] > 0 && how.output_size[i] > 0,
          "sizes must be positive, got {} and an output of {}", input_sizes, how.output_size);
    const Axis axis(how.mode, x, i + 2, input_sizes[i + 2], how.output_size[i], how.aligns_corners,
                    how.factors[i]);
    if (!axis.changes_nothing()) axes.push_back(axis);
  }
  return axes;
}

Value finished(const Value& result, const Value& like) {
  return in_format_of(like, cast(result, like.dtype()));
}

Value resize(const Value& self, const Resizing& how) {
  const std::vector<Axis> axes = axes_of(how, self, self.sizes());
  if (axes.empty()) return finished(self, self);
  if (is_nearest(how.mode)) {
    Dims dims;
    Values indices;
    for (const Axis& axis : axes) {
      dims.push_back(axis.dim());
      indices.push_back(axis.nearest(axis.outputs()));
    }
    return finished(look_up(self, dims, indices), self);
  }
  std::vector<Filter> filters;
  filters.reserve(axes.size());
  for (const Axis& axis : axes) filters.push_back(axis.forward());
  // With more taps, a pass for each dim is quicker than their product.
  if (how.mode == Mode::Linear) return finished(filtered(self, filters), self);
  Value x = self;
  for (const Filter& filter : filters) x = in_format_of(self, filtered(x, filter));
  return finished(x, self);
}

// Sums each block of copies, if every axis only repeats its elements.
std::optional<Value> sum_of_repeats(const Value& grad, const std::vector<Axis>& axes) {
  Shape sizes = grad.sizes();
  Dims copies;
  for (const Axis& axis : axes) {
    if (axis.repeats() == 0) return std::nullopt;
    sizes[axis.dim()] /= axis.repeats();
    sizes.insert(sizes.begin() + axis.dim() + 1, axis.repeats());
    for (std::int64_t& dim : copies) ++dim;
    copies.insert(copies.begin(), axis.dim() + 1);
  }
  return reduce(Reduction::Sum, widen(reshape(grad, sizes)), copies, false);
}

Value resize_backward(const Value& grad, const Shape& input_sizes, const Resizing& how) {
  const std::vector<Axis> axes = axes_of(how, grad, input_sizes);
  Shape sizes = how.output_size;
  sizes.insert(sizes.begin(), input_sizes.begin(), input_sizes.begin() + 2);
  check(grad.sizes() == sizes, "expected a gradient of sizes {}, got {}", sizes, grad.sizes());
  if (const std::optional<Value> sum = sum_of_repeats(grad, axes)) return finished(*sum, grad);
  Value x = grad;
  // The outer dims go first, since they read whole vectors while the gradient is at its largest.
  for (const Axis& axis : std::views::reverse(axes)) {
    x = in_format_of(grad, filtered(x, axis.backward()));
  }
  return finished(x, grad);
}

Resizing by_size_or_factors(Mode mode, std::int64_t spatial, const Value& input,
                            const std::optional<Ints>& size, bool aligns_corners,
                            const std::optional<std::vector<double>>& factors) {
  check(size.has_value() != factors.has_value(), "needs either output_size or scale_factors");
  Resizing how{mode, size.value_or(Ints()), aligns_corners, Factors(spatial)};
  if (!factors) return how;
  check(std::ssize(*factors) == spatial && input.rank() == spatial + 2,
        "expected {} scale factors and a {}D input, got sizes {}", spatial, spatial + 2,
        input.sizes());
  for (std::int64_t i = 0; i < spatial; ++i) {
    how.factors[i] = (*factors)[i];
    const Scalar scaled = static_cast<double>(input.size(i + 2)) * (*factors)[i];
    how.output_size.push_back(scaled.to_int());
  }
  return how;
}

// Each is one Factor. The nearest modes have no Corners, and the others have a bool.
template <class... Each>
struct ResizeNames {
  template <class... Corners>
  static void define(Registry& ops, std::string_view name, Mode mode) {
    constexpr std::size_t kSpatial = sizeof...(Each);
    const std::string_view corners = sizeof...(Corners) > 0 ? "bool align_corners, " : "";
    const std::string scales = kSpatial == 1
                                   ? "float? scales=None"
                                   : fmt::format("{}float? scales_h=None, float? scales_w=None",
                                                 kSpatial == 3 ? "float? scales_d=None, " : "");
    ops.define(fmt::format("{}(Tensor self, SymInt[{}] output_size, {}{}) -> Tensor", name,
                           kSpatial, corners, scales),
               [mode](const Value& self, const Ints& size, Corners... aligns, Each... factors) {
                 return resize(self, {mode, size, (false || ... || aligns), {factors...}});
               });
    ops.define(fmt::format("{}_backward(Tensor grad_output, SymInt[{}] output_size, "
                           "SymInt[{}] input_size, {}{}) -> Tensor",
                           name, kSpatial, kSpatial + 2, corners, scales),
               [mode](const Value& grad, const Ints& size, const Shape& input_sizes,
                      Corners... aligns, Each... factors) {
                 return resize_backward(grad, input_sizes,
                                        {mode, size, (false || ... || aligns), {factors...}});
               });
    ops.define(fmt::format("{}.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) "
                           "-> Tensor",
                           name, corners),
               [mode](const Value& input, const std::optional<Ints>& size, Corners... aligns,
                      const std::optional<std::vector<double>>& factors) {
                 return resize(input, by_size_or_factors(mode, kSpatial, input, size,
                                                         (false || ... || aligns), factors));
               });
  }

  static void define_plain(Registry& ops, std::string_view linear) {
    define<>(ops, fmt::format("upsample_nearest{}d", sizeof...(Each)), Mode::Nearest);
    define<>(ops, fmt::format("_upsample_nearest_exact{}d", sizeof...(Each)), Mode::NearestExact);
    define<bool>(ops, linear, Mode::Linear);
  }
};

const Family kResize([](Registry& ops) {
  using Images = ResizeNames<Factor, Factor>;
  ResizeNames<Factor>::define_plain(ops, "upsample_linear1d");
  Images::define_plain(ops, "upsample_bilinear2d");
  ResizeNames<Factor, Factor, Factor>::define_plain(ops, "upsample_trilinear3d");
  Images::define<bool>(ops, "upsample_bicubic2d", Mode::Cubic);
  Images::define<bool>(ops, "_upsample_bilinear2d_aa", Mode::SmoothLinear);
  Images::define<bool>(ops, "_upsample_bicubic2d_aa", Mode::SmoothCubic);
});

}  // namespace
}  // namespace pumice::ops
