// The dims of a convolution's bodies, and what geometry.glsl needs to know of them.
#pragma once

#include "kernels/conv/conv.h"

namespace pumice::kernels {

// Of the image and the result.
inline constexpr std::int64_t kImageDim = 0;
inline constexpr std::int64_t kGroupDim = 1;
// Of the weight.
inline constexpr std::int64_t kWeightGroupDim = 0;
inline constexpr std::int64_t kWeightOutputDim = 1;
// Of all three.
inline constexpr std::int64_t kChannelDim = 2;
inline constexpr std::int64_t kFirstSpatialDim = 3;

Dims spatial_dims(const Convolution& convolution);
Shape result_sizes(const Convolution& convolution);

// For the image or the result: the group, the image, the channel, z, y and x.
Axes pixel_axes(const Convolution& convolution, const Body& body);

// Whether a pixel's channels lie closer together than a row's pixels.
bool is_channels_last(const Body& body, const Operand& operand, const Dims& channels);

// `grid` has the spatial sizes that peel_pixel() counts through.
void define_geometry(Shader& shader, const Convolution& convolution, const Shape& grid);

}  // namespace pumice::kernels
