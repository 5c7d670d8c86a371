#include "graph/quantized.h"

#include "graph/builder.h"
#include "graph/matmul.h"
#include "graph/matvec.h"
#include "kernels/matmul/quantized.h"
#include "kernels/matvec/matvec.h"

namespace pumice::graph {
namespace {

class QuantizedMatmul final : public Primitive {
 public:
  void describe(Hasher& hasher) const override { hasher << "quantized matmul"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_product(launches,
                          kernels::quantized_product(inputs[0], inputs[1], inputs[2], outputs[0]));
  }
};

Value with_last_dim(const Value& x) { return unsqueeze(x, x.rank()); }

// One integer for each element, in the elements' order.
Value unpack(const Quantized& weight) {
  if (weight.bits() == 8) return weight.codes;
  const auto nibble = [](const Expr& pair, const Expr& which) {
    return (widen(pair) >> which * 4 & 15) - 8;
  };
  return map(nibble, with_last_dim(weight.codes),
             coordinate(weight.codes.graph(), {2}, 0, DType::Int32));
}

}  // namespace

Value dequantize(const Quantized& weight) {
  const Value scales = with_last_dim(weight.scales);
  Shape grouped = scales.sizes();
  grouped.back() = weight.group();
  Shape sizes = weight.codes.sizes();
  sizes.back() = weight.depth();
  const auto scale = [](const Expr& code, const Expr& step) {
    return cast(code, DType::Float32) * widen(step);
  };
  return reshape(map(scale, reshape(unpack(weight), grouped), scales), sizes);
}

Value quantized_product(const Value& rows, const Quantized& weight) {
  if (weight.group() * weight.bits() % (8 * kernels::kVectorBytes) != 0) {
    return matmul(rows, transpose(cast(dequantize(weight), rows.dtype()), 0, 1));
  }
  if (rows.size(0) <= kernels::kFewRows) return quantized_matvec(rows, weight.codes, weight.scales);
  return kernel(std::make_shared<QuantizedMatmul>(), {rows, weight.codes, weight.scales},
                DType::Float32, Layout::contiguous({rows.size(0), weight.codes.size(0)}));
}

}  // namespace pumice::graph
