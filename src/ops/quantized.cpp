#include "ops/quantized.h"

namespace pumice::ops {
namespace {

void check_float(std::string_view name, const Value& x) {
  check(is_floating(x.dtype()) && x.dtype() != DType::Float64,
        "{} must be float16, bfloat16 or float32, got {}", name, x.dtype());
}

Quantized checked_weight(const Value& codes, const Value& scales) {
  check(codes.dtype() == DType::Int8 || codes.dtype() == DType::UInt8,
        "the codes must be int8, or uint8 for pairs of 4 bits, got {}", codes.dtype());
  check_float("the scales", scales);
  check(codes.rank() == 2 && scales.rank() == 2 && codes.size(0) == scales.size(0) &&
            codes.size(1) > 0,
        "the codes and the scales must be matrices with the same rows, got sizes {} and {}",
        codes.sizes(), scales.sizes());
  Quantized weight{codes, scales};
  check(scales.size(1) > 0 && weight.depth() % scales.size(1) == 0,
        "a row of {} codes does not divide into {} groups", weight.depth(), scales.size(1));
  return weight;
}

Value rows_at(const Value& table, const Value& indices) {
  Layout start{indices.sizes(), Strides(indices.rank(), 0), table.layout.offset};
  start.sizes.push_back(table.size(1));
  start.strides.push_back(table.strides()[1]);
  return gather(table.with(start), {unsqueeze(indices, indices.rank())},
                {.steps = {{table.size(0), table.strides()[0]}}, .wraps = false});
}

const Family kQuantized([](Registry& ops) {
  ops.define(
      "pumice::quantized_linear(Tensor input, Tensor codes, Tensor scales, Tensor? bias) -> Tensor",
      quantized_linear);
  ops.define("pumice::quantized_embedding(Tensor codes, Tensor scales, Tensor indices) -> Tensor",
             quantized_embedding);
});

}  // namespace

Value quantized_linear(const Value& input, const Value& codes, const Value& scales,
                       const std::optional<Value>& bias) {
  const Quantized weight = checked_weight(codes, scales);
  check_float("the input", input);
  const std::int64_t depth = weight.depth();
  check(input.rank() > 0 && input.size(-1) == depth,
        "cannot apply a weight of sizes {} to an input of sizes {}", Shape{codes.size(0), depth},
        input.sizes());
  Value result = quantized_product(reshape(input, {input.numel() / depth, depth}), weight);
  if (bias) {
    check_float("the bias", *bias);
    check(bias->sizes() == Shape{codes.size(0)}, "expected a bias of sizes [{}], got {}",
          codes.size(0), bias->sizes());
    result = result + widen(*bias);
  }
  Shape sizes = input.sizes();
  sizes.back() = codes.size(0);
  return reshape(cast(result, input.dtype()), sizes);
}

Value quantized_embedding(const Value& codes, const Value& scales, const Value& indices) {
  checked_weight(codes, scales);
  check(indices.dtype() == DType::Int64 || indices.dtype() == DType::Int32,
        "indices must be int32 or int64, got {}", indices.dtype());
  return cast(graph::dequantize({rows_at(codes, indices), rows_at(scales, indices)}),
              scales.dtype());
}

}  // namespace pumice::ops
