#include "kernels/conv/conv.h"

#include <algorithm>

#include "kernels/conv/direct.h"
#include "kernels/conv/geometry.h"

namespace pumice::kernels {
namespace {

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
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

// Patches that the kernel finds tap by tap.
Factor gathered_patches(const Convolution& convolution) {
  const Body& image = convolution.image;
  const Axes axes = pixel_axes(convolution, image);
  const bool has_rows = convolution.row_taps > 0;
  const int vector = vector_length(image.values[0].dtype());
  const bool divides = image.sizes[kChannelDim] % vector == 0;
  Fetch fetch{.along_k = true, .whole = has_rows || divides};
  if (!has_rows && is_channels_last(image, image.operands[0], {kChannelDim})) {
    fetch.threads_along_k = true;
    fetch.whole &= spread(image, image.operands[0], axes, kChannelDim, vector) == Spread::Packed;
  }
  const int width = fetch.whole && !has_rows ? vector : 1;
  const auto define = [&convolution, axes, width, has_rows](Shader& shader) {
    shader.accessors(convolution.image, axes, {{"image", kChannelDim, width}});
    shader.define("ROWS_OF_TAPS", has_rows ? 1 : 0);
    define_geometry(shader, convolution, result_sizes(convolution));
  };
  return {image, axes, Patches{fetch, define}};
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
  const auto& [geometry, image, weight, result, row_taps] = convolution;
  const Dims spatial = spatial_dims(convolution);
  const bool is_plain = row_taps == 0 && has_plain_patches(geometry, pick(weight.sizes, spatial));
  const bool taps_first =
      is_plain ? is_channels_last(image, image.operands[0], {kChannelDim}) : row_taps == 0;
  const Dims depth = taps_first ? joined(spatial, {kChannelDim}) : joined({kChannelDim}, spatial);
  Factor patches;
  if (is_plain) {
    const Body body = plain_patches(convolution);
    const Dims pixels = other_dims(all_dims(image.rank()), body.rank());
    patches = {body, {{kGroupDim}, joined({kImageDim}, pixels), depth}};
  } else {
    patches = gathered_patches(convolution);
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
