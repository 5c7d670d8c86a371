#include "kernels/matmul/matmul.h"

namespace pumice::kernels {

Product matmul_product(const Body& a, const Body& b, const Body& result) {
  const std::int64_t row = a.rank() - 2;
  const std::int64_t column = a.rank() - 1;
  // A batch dim along which one factor repeats only gives the other more rows or columns.
  Dims batch;
  Dims rows;
  Dims columns;
  for (std::int64_t dim = 0; dim < row; ++dim) {
    if (b.operands[0].strides[dim] == 0) {
      rows.push_back(dim);
    } else {
      (a.operands[0].strides[dim] == 0 ? columns : batch).push_back(dim);
    }
  }
  rows.push_back(row);
  columns.push_back(column);
  return {.factors = {Factor{a, {batch, rows, {column}}}, Factor{b, {batch, columns, {row}}}},
          .k = a.sizes[column],
          .result = result,
          .result_axes = {result.dims_of(batch), result.dims_of(rows), result.dims_of(columns)}};
}

}  // namespace pumice::kernels
