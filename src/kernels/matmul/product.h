// The core that matmul and convolution share: a batch of products of two factors.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "kernels/matmul/choice.h"
#include "kernels/shader.h"

namespace pumice::kernels {

// A factor that conv/patches.glsl reads from an image.
struct Patches {
  Fetch fetch;
  std::function<void(Shader&)> define;  // all that it needs, the accessor included
};

// A batch of matrices, with axes for the batch, the result's rows or columns, and K. Zeros may
// extend an axis to whole chunks.
struct Factor {
  Body body;
  Axes axes;
  std::optional<Patches> patches{};
  std::optional<Body> scales{};  // set if the body holds codes: see quantized.h
};

// result[batch, m, n] is the sum over k of factors[0][batch, m, k] * factors[1][batch, n, k].
struct Product {
  std::array<Factor, 2> factors;
  std::int64_t k;
  Body result;
  Axes result_axes;
};

// The same product, with the factors in the order that the kernels run best.
Product oriented(Product product);

Problem describe(const Product& product, const Launches& launches);

void plan_product(Launches& launches, const Product& product, const Tiling& tiling);
// Orients the product, and takes the tiling that the tuner or else the cost model likes best.
void plan_product(Launches& launches, Product product);

// Defines Sum, VECTOR, ELEMENT and so on, for element.glsl.
void define_elements(Shader& shader, DType dtype);

}  // namespace pumice::kernels
