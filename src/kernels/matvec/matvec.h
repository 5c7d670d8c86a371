// The matvec family: a few rows times a matrix, which the reading of the matrix bounds.
#pragma once

#include <optional>
#include <vector>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Past this, a matmul is quicker.
inline constexpr int kFewRows = 8;

// [batch..., n, k], with its elements as the body's only operand.
struct Matrix {
  Body elements;
  // Set if the elements are bytes of quantized codes. It is then [n, groups].
  std::optional<Body> scales{};
};

// Result i of `result`, [batch..., m, n], is the rows times the transpose of matrices[i].
struct Matvec {
  // [batch..., m, k]. Its last value is an element. Any before it make a row program: result i is
  // the float32 sum of value i along the row.
  Body rows;
  std::vector<Matrix> matrices;  // one, or two with equal layouts
  Body result;
};

void plan_matvec(Launches& launches, const Matvec& matvec);

}  // namespace pumice::kernels
