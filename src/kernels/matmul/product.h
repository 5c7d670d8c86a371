// The core that matmul and convolution share: a batch of products of two factors.
#pragma once

#include <array>
#include <functional>

#include "kernels/matmul/choice.h"
#include "kernels/shader.h"

namespace pumice::kernels {

// A batch of matrices, with axes for the batch, the result's rows or columns, and K.
struct Factor {
  Body body;
  Axes axes;
  // Set if the body is an image and the matrix its patches. Defines what conv/patches.glsl needs,
  // which also gives the meaning of the axes.
  std::function<void(Shader&)> define_patches{};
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

Problem describe(const Product& product);

void plan_product(Launches& launches, const Product& product, const Tiling& tiling);
// Orients the product, and takes the tiling that the cost model likes best.
void plan_product(Launches& launches, Product product);

// Defines Sum, VECTOR, ELEMENT and so on, for element.glsl.
void define_elements(Shader& shader, DType dtype);

}  // namespace pumice::kernels
