#include "kernels/conv/conv.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace pumice::kernels {
namespace {

constexpr std::int64_t kImageDim = 0;
constexpr std::int64_t kGroupDim = 1;
constexpr std::int64_t kChannelDim = 2;
constexpr std::int64_t kWeightGroupDim = 0;
constexpr std::int64_t kWeightOutputDim = 1;
constexpr std::int64_t kFirstSpatialDim = 3;

// Past this, unrolling the direct kernel's taps costs more to compile than it saves.
constexpr std::int64_t kMostUnrolledTaps = 49;

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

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

// Shaders always see three spatial dims: z, y and x.
Ints in_three_dims(Ints values, std::int64_t missing) {
  values.insert(values.begin(), 3 - values.size(), missing);
  return values;
}

Axes image_axes(const Convolution& convolution) {
  Axes axes{{kGroupDim}, {kImageDim}, {kChannelDim}};
  axes.resize(kFirstSpatialDim + 3 - convolution.geometry.stride.size());
  for (const std::int64_t dim : spatial_dims(convolution)) axes.push_back({dim});
  return axes;
}

// For geometry.glsl. A layer's window is the same for every input, so it is baked in.
void define_geometry(Shader& shader, const Convolution& convolution) {
  const auto define = [&](std::string_view name, const Ints& values, std::int64_t missing) {
    const Ints zyx = in_three_dims(values, missing);
    for (const std::int64_t value : zyx) check_addressable(value, INT32_MAX);
    shader.define(name, fmt::format("uvec3({}, {}, {})", zyx[2], zyx[1], zyx[0]));
  };
  const ConvGeometry& geometry = convolution.geometry;
  const Dims spatial = spatial_dims(convolution);
  define("TAPS", pick(convolution.weight.sizes, spatial), 1);
  define("STRIDE", geometry.stride, 1);
  define("PADDING", geometry.padding, 0);
  define("DILATION", geometry.dilation, 1);
  shader.define("TRANSPOSED", geometry.transposed ? "true" : "false");
  shader.define("SPATIAL_DIMS", std::ssize(spatial));

  constexpr std::array kImageSizes{"image_width", "image_height", "image_depth"};
  constexpr std::array kResultSizes{"result_width", "result_height", "result_depth"};
  const Shape sizes = result_sizes(convolution);
  for (std::size_t i = 0; i < spatial.size(); ++i) {
    shader.size(kImageSizes[i], convolution.image.sizes[spatial[spatial.size() - 1 - i]]);
    shader.divisor(kResultSizes[i], sizes[spatial.size() - 1 - i]);
  }
  shader.divisor("inputs", convolution.image.sizes[kChannelDim]);
}

// The patches as [images, groups, inputs, taps..., spatial...].
Body plain_patches(const Convolution& convolution) {
  Operand source = convolution.image.operands[0];
  Shape sizes = joined(convolution.weight.sizes, result_sizes(convolution));
  std::copy_n(convolution.image.sizes.begin(), kFirstSpatialDim, sizes.begin());
  for (std::size_t i = 0; i < convolution.geometry.stride.size(); ++i) {
    const std::int64_t stride = source.strides[kFirstSpatialDim + i];
    source.strides[kFirstSpatialDim + i] = stride * convolution.geometry.dilation[i];
    source.strides.push_back(stride * convolution.geometry.stride[i]);
  }
  return Body::reading(sizes, source);
}

// Whether a pixel's channels lie closer together than a row's pixels.
bool is_channels_last(const Body& body, const Operand& operand, const Dims& channels) {
  const Dims order = body.layout(operand).order();
  const auto moves = [&](std::int64_t dim) { return body.sizes[dim] > 1; };
  const auto innermost = std::find_if(order.rbegin(), order.rend(), moves);
  return innermost != order.rend() && std::ranges::count(channels, *innermost) > 0;
}

void plan_direct(Launches& launches, const Convolution& convolution) {
  const auto& [geometry, image, weight, result] = convolution;
  const Dims spatial = spatial_dims(convolution);
  const DType dtype = image.values[0].dtype();
  const std::int64_t groups = image.sizes[kGroupDim];
  const std::int64_t outputs = weight.sizes[kWeightOutputDim];
  const bool channels_last =
      is_channels_last(result, result.stores[0].target, result.dims_of({kGroupDim, kChannelDim}));
  const bool is_depthwise = outputs == 1 && image.sizes[kChannelDim] == 1;
  const int vector = vector_length(dtype);
  const int width = channels_last && is_depthwise && groups % vector == 0 ? vector : 1;
  const std::int64_t count = numel(result.sizes) / width;
  const std::int64_t taps = weight.extent(spatial);
  const int threads = std::min(128, launches.capabilities.max_threads);
  check_addressable(count, INT32_MAX);

  Shader shader(launches, "kernels/conv/direct.glsl", threads);
  define_elements(shader, dtype);
  define_geometry(shader, convolution);
  shader.accessors(image, image_axes(convolution), {{"image", 0, width}});
  shader.accessors(weight, {{kWeightGroupDim}, {kWeightOutputDim}, {kChannelDim}, spatial},
                   {{"weight", 0, width}});
  shader.accessors(result,
                   {result.dims_of({kGroupDim}), result.dims_of({kImageDim}),
                    result.dims_of({kChannelDim}), result.dims_of(spatial)},
                   {{"out", 0, width}});
  shader.define("CHANNELS_LAST", channels_last ? 1 : 0);
  shader.define("DEPTHWISE", is_depthwise ? "true" : "false");
  shader.define("TAP_LOOP", taps <= kMostUnrolledTaps ? "[[unroll]]" : "[[dont_unroll]]");
  shader.size("count", count);
  shader.divisor("pixels", numel(result_sizes(convolution)));
  shader.divisor("group_vectors", groups / width);
  shader.divisor("outputs", outputs);
  shader.launch(ceil_div(count, threads), 2 * count * width * taps * image.sizes[kChannelDim]);
}

}  // namespace

bool is_direct_convolution(std::int64_t groups, std::int64_t inputs, std::int64_t outputs) {
  return groups > 1 && (inputs == 1 || (inputs <= 4 && outputs <= 4));
}

bool has_plain_patches(const ConvGeometry& geometry, const Shape& window) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    if (geometry.padding[i] != 0 || window[i] > geometry.stride[i]) return false;
  }
  return !geometry.transposed;
}

Product convolution_product(const Convolution& convolution) {
  const auto& [geometry, image, weight, result] = convolution;
  const Dims spatial = spatial_dims(convolution);
  Dims depth = joined(spatial, {kChannelDim});
  Factor patches{image, image_axes(convolution),
                 [&convolution](Shader& shader) { define_geometry(shader, convolution); }};
  if (has_plain_patches(geometry, pick(weight.sizes, spatial))) {
    if (!is_channels_last(image, image.operands[0], {kChannelDim})) {
      depth = joined({kChannelDim}, spatial);
    }
    const Body body = plain_patches(convolution);
    const Dims pixels = other_dims(all_dims(image.rank()), body.rank());
    patches = {body, {{kGroupDim}, joined({kImageDim}, pixels), depth}};
  }
  return {.factors = {patches, Factor{weight, {{kWeightGroupDim}, {kWeightOutputDim}, depth}}},
          .k = weight.extent(depth),
          .result = result,
          .result_axes = {result.dims_of({kGroupDim}), result.dims_of(joined({kImageDim}, spatial)),
                          result.dims_of({kChannelDim})}};
}

void plan_convolution(Launches& launches, const Convolution& convolution) {
  const Shape& sizes = convolution.weight.sizes;
  if (is_direct_convolution(sizes[kWeightGroupDim], sizes[kChannelDim], sizes[kWeightOutputDim])) {
    return plan_direct(launches, convolution);
  }
  plan_product(launches, convolution_product(convolution));
}

}  // namespace pumice::kernels
