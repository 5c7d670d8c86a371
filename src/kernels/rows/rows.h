// The row family: reductions over the same dims, with maps between and after them. A sum, a softmax
// and a layer norm are each one row program.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Max and Min keep NaN. ArgMax and ArgMin give the first extreme, or the first NaN, as an int64.
enum class Reduction : std::uint8_t { Sum, Product, Max, Min, ArgMax, ArgMin };

// The result over no elements.
Scalar identity(Reduction reduction, DType dtype);

// The logical dims of a row program's body.
inline constexpr std::int64_t kRow = 0;
inline constexpr std::int64_t kColumn = 1;

// Result k of a row is reductions[k] of values[k] over its columns, and a value may use earlier
// results. A store that does not move along the columns happens once a row.
void plan_rows(Launches& launches, const Body& body, const std::vector<Reduction>& reductions);

}  // namespace pumice::kernels
