// The convolution family: a product with the image's patches, which are never written out, or a
// direct sum where groups are too small for that.
#pragma once

#include "kernels/matmul/product.h"

namespace pumice::kernels {

// Each list has an entry for each of one to three spatial dims.
struct ConvGeometry {
  Ints stride;
  Ints padding;
  Ints dilation;
  bool transposed = false;
};

// Channels are split by group. Elements have 16 bits or more.
struct Convolution {
  ConvGeometry geometry;
  const Body& image;   // [images, groups, inputs, spatial...]
  const Body& weight;  // [groups, outputs, inputs, taps...]
  const Body& result;  // [images, groups, outputs, spatial...]
  // For images with too few channels to fill a chunk. If it is not 0, chunks run along rows of this
  // many taps, and zeros extend the weight's rows to whole chunks.
  std::int64_t row_taps = 0;
};

// Whether groups with these many channels are summed directly.
bool is_direct_convolution(std::int64_t groups, std::int64_t inputs, std::int64_t outputs);

// Whether patches tile the image with no padding, as single pixels do. Strides can then express
// them, and they are an ordinary matrix.
bool has_plain_patches(const ConvGeometry& geometry, const Shape& window);

// The product refers to `convolution`, which must outlive it.
Product convolution_product(const Convolution& convolution);

void plan_convolution(Launches& launches, const Convolution& convolution);

}  // namespace pumice::kernels
