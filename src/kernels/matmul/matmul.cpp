#include "kernels/matmul/matmul.h"

#include <algorithm>

namespace pumice::kernels {

Product matmul_product(const Body& a, const Body& b, const Body& result) {
  const std::int64_t row = a.rank() - 2;
  const std::int64_t column = a.rank() - 1;
  // A batch dim along which one factor repeats only gives the other more rows or columns.
  const bool joins_rows = a.sizes[row] == result.extent(result.dims_of({row}));
  const bool joins_columns = b.sizes[column] == result.extent(result.dims_of({column}));
  Dims batch;
  Dims rows;
  Dims columns;
  for (std::int64_t dim = 0; dim < row; ++dim) {
    if (joins_rows && b.operands[0].strides[dim] == 0) {
      rows.push_back(dim);
    } else {
      (joins_columns && a.operands[0].strides[dim] == 0 ? columns : batch).push_back(dim);
    }
  }
  rows.push_back(row);
  columns.push_back(column);
  return {.factors = {Factor{a, {batch, rows, {column}}}, Factor{b, {batch, columns, {row}}}},
          .k = std::min(a.sizes[column], b.sizes[row]),
          .result = result,
          .result_axes = {result.dims_of(batch), result.dims_of(rows), result.dims_of(columns)}};
}

}  // namespace pumice::kernels
