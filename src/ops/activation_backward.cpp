// The gradients of the activation functions.
#include <limits>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/rearrange.h"

namespace pumice::ops {
namespace {

// A function of the output's gradient, of what the forward pass saved, and of its settings.
template <class Function, class... Settings>
Value gradient(const Function& function, const Value& grad, const Value& saved,
               const Settings&... settings) {
  return elementwise(promoted(Promote::OnlyFloat, {grad, saved}), function, grad, saved,
                     settings...);
}

Value threshold_backward(const Value& grad, const Value& self, const Value& limit) {
  // The input comes first, so that the result has its strides.
  const auto function = [](const Expr& x, const Expr& g, const Expr& least) {
    return where(x <= least, 0, g);
  };
  return elementwise(promoted(Promote::NoBool, {grad, self}), function, self, grad, limit);
}

Value hardtanh_backward(const Value& grad, const Value& self, const Value& low, const Value& high) {
  const auto function = [](const Expr& g, const Expr& x, const Expr& least, const Expr& most) {
    return where((x <= least) | (x >= most), 0, g);
  };
  return gradient(function, grad, self, low, high);
}

Expr leaky(const Expr& x, const Expr& g, const Expr& slope) { return where(x > 0, g, g * slope); }

Value leaky_relu_backward(Graph& graph, const Value& grad, const Value& self, double slope,
                          bool is_result) {
  check(!is_result || slope >= 0, "the in-place form has no gradient for the negative slope {}",
        slope);
  return gradient(leaky, self, grad, number_operand(graph, slope));
}

// Autograd sums the weight's gradient down to the weight's sizes.
Values prelu_backward(const Value& grad, const Value& self, const Value& weight) {
  const auto of_weight = [](const Expr& x, const Expr& g) { return where(x > 0, 0, x * g); };
  return {gradient(leaky, self, grad, weight), gradient(of_weight, self, grad)};
}

Value elu_backward(const Value& grad, const Value& alpha, const Value& scale,
                   const Value& input_scale, bool is_result, const Value& saved) {
  const auto function = [&](const Expr& g, const Expr& x, const Expr& depth, const Expr& outer,
                            const Expr& inner) {
    const Expr below = is_result ? x + depth * outer : depth * outer * exp(x * inner);
    return g * where(x <= 0, inner * below, outer);
  };
  return gradient(function, grad, saved, alpha, scale, input_scale);
}

Expr exact_gelu_backward(const Expr& g, const Expr& x) {
  constexpr double kHalfRoot = std::numbers::sqrt2 / 2;
  const Expr density = exp(-0.5 * x * x) * (kHalfRoot * std::numbers::inv_sqrtpi);
  return g * (0.5 * (1 + erf(x * kHalfRoot)) + x * density);
}

Expr tanh_gelu_backward(const Expr& g, const Expr& x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = kLinear * 0.044715;
  const Expr gate = sigmoid(x * (kLinear + kCubic * (x * x)));
  return g * (gate + x * gate * (1 - gate) * (kLinear + 3 * kCubic * (x * x)));
}

Value gelu_backward(const Value& grad, const Value& self, const std::string& approximate) {
  check(approximate == "none" || approximate == "tanh",
        "approximate must be 'none' or 'tanh', got '{}'", approximate);
  return gradient(approximate == "none" ? exact_gelu_backward : tanh_gelu_backward, grad, self);
}

Expr silu(const Expr& g, const Expr& x) {
  const Expr gate = sigmoid(x);
  return g * gate * (1 + x * (1 - gate));
}

Expr mish_backward(const Expr& g, const Expr& x) {
  const Expr gate = tanh(log1p(exp(x)));
  return g * (gate + x * sigmoid(x) * (1 - gate * gate));
}

Value softplus_backward(const Value& grad, const Value& self, const Value& beta,
                        const Value& limit) {
  const auto function = [](const Expr& g, const Expr& x, const Expr& sharpness, const Expr& edge) {
    return where(x * sharpness > edge, g, g * sigmoid(x * sharpness));
  };
  return gradient(function, grad, self, beta, limit);
}

// Outside its domain the gradient is NaN, or 0 if the input was clamped.
Value logit_backward(Graph& graph, const Value& grad, const Value& self,
                     std::optional<double> eps) {
  const bool clamps = eps.value_or(-1) >= 0;
  const auto function = [](const Expr& g, const Expr& x, const Expr& low, const Expr& outside) {
    return where((x < low) | (x > 1 - low), outside, g / (x * (1 - x)));
  };
  return gradient(function, grad, self, number_operand(graph, clamps ? *eps : 0),
                  number_operand(graph, clamps ? 0 : std::numeric_limits<double>::quiet_NaN()));
}

Value log_sigmoid_backward(const Value& grad, const Value& self, Unused /*buffer*/) {
  return gradient([](const Expr& x, const Expr& g) { return g * sigmoid(-x); }, self, grad);
}

Value shrink(const Value& grad, const Value& self, const Value& lambd) {
  const auto function = [](const Expr& g, const Expr& x, const Expr& edge) {
    return where(abs(x) <= edge, 0, g);
  };
  return gradient(function, grad, self, rounded_scalar(lambd, self.dtype()));
}

Value glu_backward(const Value& grad, const Value& self, std::int64_t dim) {
  check(self.rank() > 0, "a tensor with no dims cannot be halved");
  dim = wrap_dim(dim, self.rank());
  check(self.size(dim) % 2 == 0, "dim {} must have an even size, got {}", dim, self.size(dim));
  const std::int64_t half = self.size(dim) / 2;
  const Value gates = narrow(self, dim, half, half);
  const auto of_value = [](const Expr& g, const Expr& gate) { return g * sigmoid(gate); };
  const auto of_gate = [](const Expr& g, const Expr& gate, const Expr& x) {
    return g * x * sigmoid(gate) * (1 - sigmoid(gate));
  };
  return contiguous(cat(
      {gradient(of_value, grad, gates), gradient(of_gate, grad, gates, narrow(self, dim, 0, half))},
      dim));
}

// For a function with no settings. `saved` is the name of its second parameter.
void define_gradient(Registry& ops, std::string_view name, std::string_view saved,
                     BinaryFunction function) {
  ops.define(fmt::format("{}_backward(Tensor grad_output, Tensor {}) -> Tensor", name, saved),
             [=](const Value& grad, const Value& x) { return gradient(function, grad, x); });
}

const Family kActivationGradients([](Registry& ops) {
  ops.define("threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor",
             threshold_backward);
  ops.define(
      "hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar max_val) -> "
      "Tensor",
      hardtanh_backward);
  ops.define(
      "leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, "
      "bool self_is_result) -> Tensor",
      leaky_relu_backward);
  ops.define(
      "_prelu_kernel_backward(Tensor grad_output, Tensor self, Tensor weight) -> (Tensor, Tensor)",
      prelu_backward);
  ops.define(
      "elu_backward(Tensor grad_output, Scalar alpha, Scalar scale, Scalar input_scale, "
      "bool is_result, Tensor self_or_result) -> Tensor",
      elu_backward);
  ops.define(
      R"(gelu_backward(Tensor grad_output, Tensor self, *, str approximate="none") -> Tensor)",
      gelu_backward);
  define_gradient(ops, "silu", "self", silu);
  define_gradient(ops, "mish", "self", mish_backward);
  ops.define(
      "softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold) -> Tensor",
      softplus_backward);

  define_gradient(ops, "sigmoid", "output",
                  [](const Expr& g, const Expr& y) { return g * (1 - y) * y; });
  define_gradient(ops, "tanh", "output",
                  [](const Expr& g, const Expr& y) { return g * (1 - y * y); });
  ops.define("logit_backward(Tensor grad_output, Tensor self, float? eps=None) -> Tensor",
             logit_backward);
  ops.define("log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer) -> Tensor",
             log_sigmoid_backward);
  ops.define("glu_backward(Tensor grad_output, Tensor self, int dim) -> Tensor", glu_backward);

  define_gradient(ops, "hardsigmoid", "self",
                  [](const Expr& g, const Expr& x) { return where(abs(x) < 3, g / 6, 0); });
  define_gradient(ops, "hardswish", "self", [](const Expr& g, const Expr& x) {
    return where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g));
  });
  ops.define("hardshrink_backward(Tensor grad_out, Tensor self, Scalar lambd) -> Tensor", shrink);
  ops.define("softshrink_backward(Tensor grad_output, Tensor self, Scalar lambd) -> Tensor",
             shrink);
});

}  // namespace
}  // namespace pumice::ops
