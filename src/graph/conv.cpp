#include "graph/conv.h"

#include <algorithm>
#include <utility>

#include "graph/builder.h"
#include "graph/matmul.h"

namespace pumice::graph {
namespace {

// The dims of the kernels' operands, whose channels are split by group.
constexpr std::int64_t kChannelDim = 2;
constexpr std::int64_t kFirstSpatialDim = 3;

// A convolution as the kernels take it.
struct Operands {
  Value image;   // [images, groups, inputs, spatial...]
  Value weight;  // [groups, outputs, inputs, taps...]
  ConvGeometry geometry;
  Layout result;  // [images, groups, outputs, spatial...]
  std::int64_t row_taps = 0;

  Dims spatial() const { return other_dims(all_dims(kFirstSpatialDim), image.rank()); }
  Shape window() const { return pick(weight.sizes(), spatial()); }

  // The spatial dims between these others.
  Dims order(Dims outer, const Dims& inner) const {
    for (const Dims& dims : {spatial(), inner}) outer.insert(outer.end(), dims.begin(), dims.end());
    return outer;
  }

  // Whether there are enough products to pay for further launches.
  bool has_products(double least) const {
    const std::int64_t depth = image.size(kChannelDim) * numel(window());
    return static_cast<double>(result.numel()) * static_cast<double>(depth) >= least;
  }
};

class Convolution final : public Primitive {
 public:
  explicit Convolution(const Operands& operands)
      : geometry_(operands.geometry), row_taps_(operands.row_taps) {}

  void describe(Hasher& hasher) const override {
    hasher << "convolution" << geometry_.stride << geometry_.padding << geometry_.dilation
           << geometry_.transposed << row_taps_;
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_convolution(launches, {geometry_, inputs[0], inputs[1], outputs[0], row_taps_});
  }

 private:
  ConvGeometry geometry_;
  std::int64_t row_taps_;
};

// Splits a dim into the group and the channel within it.
Layout grouped(Layout layout, std::int64_t dim, std::int64_t groups) {
  const std::int64_t channels = layout.sizes[dim] /= groups;
  layout.sizes.insert(layout.sizes.begin() + dim, groups);
  layout.strides.insert(layout.strides.begin() + dim, layout.strides[dim] * channels);
  return layout;
}

// Copies the operands of a product into the layouts that its kernels read quickest, where the copy
// costs less than it saves or is made ahead of time.
void arrange_for_product(Operands& operands) {
  auto& [image, weight, geometry, result, row_taps] = operands;
  const Shape window = operands.window();
  const std::int64_t inputs = image.size(kChannelDim);
  const std::int64_t vector = kernels::vector_length(image.dtype());
  const Dims taps_first = operands.order({0, 1}, {kChannelDim});
  const Dims channels_last = operands.order({0}, {1, kChannelDim});
  const bool pays = operands.has_products(1 << 22);

  if (kernels::has_plain_patches(geometry, window)) {
    const bool is_last = image.layout.permuted(channels_last).is_contiguous();
    weight = packed(weight, is_last ? taps_first : all_dims(weight.rank()));
  } else if (!pays) {
    weight = packed(weight, taps_first);
  } else if (inputs < vector &&
             2 * inputs * round_up(window.back(), vector) <= 3 * vector * window.back()) {
    row_taps = window.back();
    weight = in_whole_chunks(weight, all_dims(weight.rank()));
  } else if (size_of(image.dtype()) > 2) {
    // Loading the image's elements singly does not show beside multiplying wide ones.
    weight = arranged(weight, taps_first);
  } else {
    const auto arrange = inputs % vector == 0 ? arranged : in_whole_chunks;
    image = arrange(image, channels_last);
    weight = arrange(weight, taps_first);
  }
}

// In a strided transposed convolution, a pixel meets only every stride-th tap. So each phase of the
// stride along a dim is a convolution of its own, which multiplies no zeros.
std::vector<Operands> split_phases(const Operands& whole) {
  std::vector<Operands> phases{whole};
  for (std::int64_t i = 0; i < std::ssize(whole.geometry.stride); ++i) {
    const std::int64_t dim = kFirstSpatialDim + i;
    const std::int64_t stride = whole.geometry.stride[i];
    const std::int64_t size = whole.result.sizes[dim];
    for (const Operands& outer : std::exchange(phases, {})) {
      for (std::int64_t first = 0; first < std::min(stride, size); ++first) {
        const std::int64_t shift = first + whole.geometry.padding[i];
        const std::int64_t taps = ceil_div(whole.weight.size(dim) - shift % stride, stride);
        Operands& phase = phases.emplace_back(outer);
        phase.weight = narrow(outer.weight, dim, shift % stride, taps, stride);
        phase.geometry.stride[i] = 1;
        phase.geometry.padding[i] = shift / stride;
        phase.result.offset += first * outer.result.strides[dim];
        phase.result.sizes[dim] = ceil_div(size - first, stride);
        phase.result.strides[dim] *= stride;
      }
    }
  }
  return phases;
}

bool has_phases(const Operands& operands) {
  constexpr std::int64_t kMostPhases = 16;
  const ConvGeometry& geometry = operands.geometry;
  const std::int64_t count = numel(geometry.stride);
  return geometry.transposed && numel(geometry.dilation) == 1 && count > 1 &&
         count <= kMostPhases && operands.image.size(kChannelDim) >= 16 &&
         operands.has_products(1 << 26);
}

// The sums as a new, widened array that nests its dims as `operands.result` does.
Value sums_of(const Operands& operands) {
  const auto& [image, weight, geometry, region, row_taps] = operands;
  const DType dtype = widened(image.dtype());
  if (image.numel() == 0 || weight.numel() == 0) {
    return copy(full(image.graph(), region.sizes, 0, dtype), region.order());
  }
  return kernel(std::make_shared<Convolution>(operands), {image, weight}, dtype,
                Layout::dense(region.sizes, region.order()));
}

// Each phase ends with `finish` itself, so that its sums never reach memory.
Value by_phases(const Operands& whole, const std::function<Value(const Value&)>& finish) {
  Values pieces;
  std::vector<Layout> regions;
  const std::vector<Operands> phases = split_phases(whole);
  const auto has_no_taps = [](const Operands& phase) { return phase.weight.numel() == 0; };
  if (std::ranges::any_of(phases, has_no_taps)) {
    pieces.push_back(
        finish(full(whole.image.graph(), whole.result.sizes, 0, widened(whole.image.dtype()))));
    regions.push_back(whole.result);
  }
  for (const Operands& phase : phases) {
    if (has_no_taps(phase)) continue;
    pieces.push_back(finish(sums_of(phase)));
    regions.push_back(phase.result);
  }
  return assemble(pieces[0].dtype(), whole.result, pieces, std::move(regions));
}

}  // namespace

Value convolve(const Value& image, const Value& weight, const std::optional<Value>& bias,
               const ConvGeometry& geometry, std::int64_t groups, const Shape& sizes,
               const Dims& order) {
  const auto factor = [&](const Value& x, std::int64_t channel_dim) {
    const Value wide = as_factor(x);
    return wide.with(grouped(wide.layout, channel_dim, groups));
  };
  const Layout layout = Layout::dense(sizes, order);
  const Value filters = factor(weight, 0);
  Operands operands{factor(image, 1), geometry.transposed ? transpose(filters, 1, 2) : filters,
                    geometry, grouped(layout, 1, groups)};
  const std::int64_t inputs = operands.image.size(kChannelDim);
  if (!kernels::is_direct_convolution(groups, inputs, operands.weight.size(1))) {
    arrange_for_product(operands);
  } else if (order.back() == 1) {
    operands.weight = packed(operands.weight, operands.order({}, {kChannelDim, 0, 1}));
  }
  const auto finish = [&](const Value& sums) {
    if (!bias) return cast(sums, image.dtype());
    Layout channels{sums.sizes(), Strides(sums.rank(), 0), bias->layout.offset};
    channels.strides[kChannelDim] = bias->strides()[0];
    channels.strides[1] = bias->strides()[0] * sums.size(kChannelDim);
    const auto add = [](const Expr& sum, const Expr& term) { return sum + widen(term); };
    return cast(map(add, sums, bias->with(channels)), image.dtype());
  };
  const Value result =
      has_phases(operands) ? by_phases(operands, finish) : finish(sums_of(operands));
  // Later operators tell the format by the strides of all dims, those of size 1 included.
  return arranged(result, operands.result.order()).with(layout);
}

}  // namespace pumice::graph
