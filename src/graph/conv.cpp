#include "graph/conv.h"

#include <algorithm>
#include <utility>

#include "graph/builder.h"
#include "graph/matmul.h"

namespace pumice::graph {
namespace {

class Convolution final : public Primitive {
 public:
  explicit Convolution(ConvGeometry geometry) : geometry_(std::move(geometry)) {}

  void describe(Hasher& hasher) const override {
    hasher << "convolution" << geometry_.stride << geometry_.padding << geometry_.dilation
           << geometry_.transposed;
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_convolution(launches, {geometry_, inputs[0], inputs[1], outputs[0]});
  }

 private:
  ConvGeometry geometry_;
};

// Splits a dim into the group and the channel within it.
Layout grouped(Layout layout, std::int64_t dim, std::int64_t groups) {
  const std::int64_t channels = layout.sizes[dim] /= groups;
  layout.sizes.insert(layout.sizes.begin() + dim, groups);
  layout.strides.insert(layout.strides.begin() + dim, layout.strides[dim] * channels);
  return layout;
}

// Whether a convolution has enough products to pay for further launches.
bool has_products(const Value& image, const Value& weight, std::int64_t groups, const Shape& sizes,
                  double least) {
  const std::int64_t taps = numel(pick(weight.sizes(), other_dims({0, 1}, weight.rank())));
  const std::int64_t depth = image.size(1) / groups * taps;
  return static_cast<double>(numel(sizes)) * static_cast<double>(depth) >= least;
}

// In a strided transposed convolution, a pixel meets only every stride-th tap. So each phase of the
// stride along a dim is a convolution of its own, which multiplies no zeros.
struct Phase {
  Value weight;
  ConvGeometry geometry;
  Layout region;
};

std::vector<Phase> split_phases(const Phase& whole) {
  std::vector<Phase> phases{whole};
  for (std::int64_t i = 0; i < std::ssize(whole.geometry.stride); ++i) {
    const std::int64_t dim = i + 2;
    const std::int64_t stride = whole.geometry.stride[i];
    const std::int64_t size = whole.region.sizes[dim];
    for (const Phase& outer : std::exchange(phases, {})) {
      for (std::int64_t first = 0; first < std::min(stride, size); ++first) {
        const std::int64_t shift = first + whole.geometry.padding[i];
        const std::int64_t taps = ceil_div(whole.weight.size(dim) - shift % stride, stride);
        Phase& phase = phases.emplace_back(outer);
        phase.weight = narrow(outer.weight, dim, shift % stride, taps, stride);
        phase.geometry.stride[i] = 1;
        phase.geometry.padding[i] = shift / stride;
        phase.region.offset += first * outer.region.strides[dim];
        phase.region.sizes[dim] = ceil_div(size - first, stride);
        phase.region.strides[dim] *= stride;
      }
    }
  }
  return phases;
}

bool has_phases(const ConvGeometry& geometry) {
  constexpr std::int64_t kMostPhases = 16;
  const std::int64_t count = numel(geometry.stride);
  return geometry.transposed && numel(geometry.dilation) == 1 && count > 1 && count <= kMostPhases;
}

}  // namespace

Value convolve(const Value& image, const Value& weight, const ConvGeometry& geometry,
               std::int64_t groups, const Shape& sizes, const Dims& order) {
  const DType dtype = widened(image.dtype());
  const Layout layout = Layout::dense(sizes, order);
  if (image.numel() == 0 || weight.numel() == 0) {
    return copy(full(image.graph(), sizes, 0, dtype), order);
  }
  if (has_phases(geometry) && image.size(1) >= 16 * groups &&
      has_products(image, weight, groups, sizes, 1 << 26)) {
    Values pieces;
    std::vector<Layout> regions;
    for (const auto& [taps, unstrided, region] : split_phases({weight, geometry, layout})) {
      pieces.push_back(convolve(image, taps, unstrided, groups, region.sizes, order));
      regions.push_back(region);
    }
    return assemble(dtype, layout, pieces, std::move(regions));
  }
  const auto factor = [&](const Value& x, std::int64_t channel_dim) {
    const Value wide = as_factor(x);
    return wide.with(grouped(wide.layout, channel_dim, groups));
  };
  const Value filters = factor(weight, 0);
  return kernel(std::make_shared<Convolution>(geometry),
                {factor(image, 1), geometry.transposed ? transpose(filters, 1, 2) : filters}, dtype,
                grouped(layout, 1, groups))
      .with(layout);
}

Repacking worth_repacking(const Value& image, const Value& weight, const ConvGeometry& geometry,
                          std::int64_t groups, const Shape& sizes) {
  const std::int64_t inputs = image.size(1) / groups;
  const std::int64_t outputs = sizes[1] / groups;
  const Shape window(weight.sizes().begin() + 2, weight.sizes().end());
  if (kernels::is_direct_convolution(groups, inputs, outputs) ||
      kernels::has_plain_patches(geometry, window) || inputs % 8 != 0 ||
      !has_products(image, weight, groups, sizes, 1 << 22)) {
    return {};
  }
  // Wider elements take so long to multiply that loading them singly does not show.
  return {.image = size_of(image.dtype()) == 2 && outputs * numel(window) >= 128, .weight = true};
}

Dims weight_order(const Shape& weight, std::int64_t groups, bool transposed) {
  const std::int64_t input_dim = transposed ? 0 : 1;
  const std::int64_t output_dim = 1 - input_dim;
  const Shape in_group{weight[0] / groups, weight[1]};
  Dims order = other_dims({0, 1}, std::ssize(weight));
  if (kernels::is_direct_convolution(groups, in_group[input_dim], in_group[output_dim])) {
    order.insert(order.end(), {1, 0});
  } else {
    order.insert(order.begin(), output_dim);
    order.push_back(input_dim);
  }
  return order;
}

}  // namespace pumice::graph
