#include "kernels/conv/geometry.h"

#include <algorithm>

namespace pumice::kernels {

Dims spatial_dims(const Convolution& convolution) {
  return other_dims(all_dims(kFirstSpatialDim), convolution.image.rank());
}

Shape result_sizes(const Convolution& convolution) {
  Shape sizes;
  for (const std::int64_t dim : spatial_dims(convolution)) {
    sizes.push_back(convolution.result.extent(convolution.result.dims_of({dim})));
  }
  return sizes;
}

Axes pixel_axes(const Convolution& convolution, const Body& body) {
  Axes axes{body.dims_of({kGroupDim}), body.dims_of({kImageDim}), body.dims_of({kChannelDim})};
  axes.resize(kFirstSpatialDim + 3 - convolution.geometry.stride.size());
  for (const std::int64_t dim : spatial_dims(convolution)) axes.push_back(body.dims_of({dim}));
  return axes;
}

bool is_channels_last(const Body& body, const Operand& operand, const Dims& channels) {
  const Dims order = body.layout(operand).order();
  const auto moves = [&](std::int64_t dim) { return body.sizes[dim] > 1; };
  const auto innermost = std::find_if(order.rbegin(), order.rend(), moves);
  return innermost != order.rend() && std::ranges::count(channels, *innermost) > 0;
}

void define_geometry(Shader& shader, const Convolution& convolution, const Shape& grid) {
  // A layer's window is the same for every input, so it is baked in. Shaders always see three dims.
  const auto define = [&](std::string_view name, Ints zyx, std::int64_t missing) {
    zyx.insert(zyx.begin(), 3 - zyx.size(), missing);
    for (const std::int64_t value : zyx) check_addressable(value, INT32_MAX);
    shader.define(name, fmt::format("uvec3({}, {}, {})", zyx[2], zyx[1], zyx[0]));
  };
  const ConvGeometry& geometry = convolution.geometry;
  const Dims spatial = spatial_dims(convolution);
  Shape window = pick(convolution.weight.sizes, spatial);
  if (convolution.row_taps > 0) window.back() = convolution.row_taps;
  define("TAPS", window, 1);
  define("STRIDE", geometry.stride, 1);
  define("PADDING", geometry.padding, 0);
  define("DILATION", geometry.dilation, 1);
  shader.define("TRANSPOSED", geometry.transposed ? "true" : "false");
  shader.define("SPATIAL_DIMS", std::ssize(spatial));

  constexpr std::array kImageSizes{"image_width", "image_height", "image_depth"};
  constexpr std::array kGridSizes{"grid_width", "grid_height", "grid_depth"};
  for (std::size_t i = 0; i < spatial.size(); ++i) {
    shader.size(kImageSizes[i], convolution.image.sizes[spatial[spatial.size() - 1 - i]]);
    shader.divisor(kGridSizes[i], grid[spatial.size() - 1 - i]);
  }
  shader.divisor("inputs", convolution.image.sizes[kChannelDim]);
}

}  // namespace pumice::kernels
