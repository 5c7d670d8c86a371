#include "kernels/matmul/quantized.h"

namespace pumice::kernels {

Product quantized_product(const Body& rows, const Body& codes, const Body& scales,
                          const Body& result) {
  const Axes axes{{}, {0}, {1}};
  return {.factors = {Factor{rows, axes}, Factor{.body = codes, .axes = axes, .scales = scales}},
          .k = rows.sizes[1],
          .result = result,
          .result_axes = {{}, result.dims_of({0}), result.dims_of({1})}};
}

void bind_codes(Shader& shader, const Product& product, DType dtype) {
  const Factor& weight = product.factors[1];
  const Body& scales = weight.scales.value();
  const DType scale_dtype = scales.values[0].dtype();
  const int bits = static_cast<int>(8 * weight.body.sizes[1] / product.k);
  shader.accessors(weight.body, weight.axes, {{"codes", 2, vector_length(dtype) * bits / 8}});
  shader.accessors(scales, {{0}, {1}}, {{"scale"}});
  shader.divisor("group_depth", product.k / scales.sizes[1]);
  shader.define("CODE_BITS", bits);
  shader.define("ALL_FLOAT16", dtype == DType::Float16 && scale_dtype == dtype);
  shader.define("decode_scale", fmt::format("decode_{}", scale_dtype));
  shader.define("encode_pair", fmt::format("encode_pair_{}", dtype));
}

}  // namespace pumice::kernels
