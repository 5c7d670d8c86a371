// The activation functions of torch.nn.
#include <numbers>

#include "ops/bounds.h"
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

using enum Promote;

// A function of a floating tensor and its settings, which do not bear on the dtype.
template <class Function, class... Settings>
Value activation(const Function& function, const Value& self, const Settings&... settings) {
  return elementwise(promoted(OnlyFloat, {self}), function, self, settings...);
}

Expr clamped(const Expr& x, const Expr& low, const Expr& high) {
  return minimum(maximum(x, low), high);
}

Value relu(const Value& self) {
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "bool inputs are not supported");
  return elementwise(self.dtype(), [](const Expr& x) { return maximum(x, 0); }, self);
}

Value hardtanh(const Value& self, const Value& low, const Value& high) {
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "bool inputs are not supported");
  return elementwise(self.dtype(), clamped, self, bound_for(self.dtype(), low, Bound::Lower),
                     bound_for(self.dtype(), high, Bound::Upper));
}

Value threshold(const Value& self, const Value& limit, const Value& value) {
  const DType dtype = promoted(NoBool, {self});
  self.graph().check_fits(limit, widened(dtype));
  self.graph().check_fits(value, dtype);
  const auto function = [](const Expr& x, const Expr& least, const Expr& otherwise) {
    return where(x <= least, otherwise, x);
  };
  return elementwise(dtype, function, self, limit, value);
}

Value leaky_relu(const Value& self, const Value& slope) {
  return activation([](const Expr& x, const Expr& k) { return where(x > 0, x, x * k); }, self,
                    slope);
}

Value prelu(const Value& self, const Value& weight) {
  check(weight.dtype() == self.dtype(), "the weight is {}, but the input is {}", weight.dtype(),
        self.dtype());
  return leaky_relu(self, weight);
}

Value elu(const Value& self, const Value& alpha, const Value& scale, const Value& input_scale) {
  const auto function = [](const Expr& x, const Expr& depth, const Expr& outer, const Expr& inner) {
    return where(x > 0, x * outer, expm1(x * inner) * (depth * outer));
  };
  return activation(function, self, alpha, scale, input_scale);
}

Value celu(Graph& graph, const Value& self, double alpha) {
  check(alpha != 0, "alpha cannot be 0");
  return elu(self, number_operand(graph, alpha), number_operand(graph, 1),
             number_operand(graph, 1 / alpha));
}

Expr exact_gelu(const Expr& x) { return 0.5 * x * (1 + erf(x * (std::numbers::sqrt2 / 2))); }

// Within a relative 5e-6, which rounding to a 16-bit float hides, in half the instructions. The
// polynomial fits the logarithm of the normal distribution's tail up to 6, and falls for ever.
Expr coarse_gelu(const Expr& x) {
  const Expr a = abs(x);
  Expr logarithm = a * -1.3097503e-06 + 4.34465939e-05;
  for (const double term :
       {-0.000650766352, 0.0059190713, -0.0374442109, -0.317745536, -0.797998914, -0.693143265}) {
    logarithm = logarithm * a + term;
  }
  const Expr tail = coarse_exp(logarithm);
  return x * where(x < 0, tail, 1 - tail);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u.
Expr tanh_gelu(const Expr& x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (kLinear + kLinear * 0.044715 * (x * x)));
}

Value gelu(const Value& self, const std::string& approximate) {
  check(approximate == "none" || approximate == "tanh",
        "approximate must be 'none' or 'tanh', got '{}'", approximate);
  if (approximate == "tanh") return activation(tanh_gelu, self);
  return activation(size_of(self.dtype()) == 2 ? coarse_gelu : exact_gelu, self);
}

// tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2). It rounds to 1 long before n overflows.
Expr mish(const Expr& x) {
  const Expr e = exp(x);
  const Expr n = e * (e + 2);
  return where(x > 20, x, x * (n / (n + 2)));
}

Value softplus(const Value& self, const Value& beta, const Value& limit) {
  const auto function = [](const Expr& x, const Expr& sharpness, const Expr& linear_above) {
    return where(x * sharpness > linear_above, x, log1p(exp(x * sharpness)) / sharpness);
  };
  return activation(function, self, beta, limit);
}

Expr log_odds(const Expr& x) { return log(x / (1 - x)); }

Value logit(const Value& self, const std::optional<Value>& eps) {
  const DType dtype = promoted(IntToFloat, {self});
  if (!eps) return elementwise(dtype, log_odds, self);
  // A negative eps means none, and where the bounds cross the lower one wins.
  const auto function = [](const Expr& x, const Expr& low) {
    return log_odds(where(low < 0, x, where(x < low, low, minimum(x, 1 - low))));
  };
  return elementwise(dtype, function, self, *eps);
}

// The second result is what the CPU's backward pass expects to be given.
Values log_sigmoid(const Value& self) {
  const auto decay = [](const Expr& x) { return exp(-abs(x)); };
  const auto function = [&](const Expr& x) { return minimum(x, 0) - log1p(decay(x)); };
  return {contiguous(activation(function, self)), contiguous(activation(decay, self))};
}

Expr hard_sigmoid(const Expr& x) { return clamped(x + 3, 0, 6) / 6; }

Value hardshrink(const Value& self, const Value& lambd) {
  const auto function = [](const Expr& x, const Expr& edge) { return where(abs(x) <= edge, 0, x); };
  return activation(function, self, rounded_scalar(lambd, self.dtype()));
}

Value softshrink(Graph& graph, const Value& self, double lambd) {
  const double greatest = greatest_finite(promoted(OnlyFloat, {self}));
  check(0 <= lambd && lambd <= greatest, "lambd must be between 0 and {}, got {}", greatest, lambd);
  const auto function = [](const Expr& x, const Expr& edge) { return x - clamped(x, -edge, edge); };
  return activation(function, self, number_operand(graph, lambd));
}

Value glu(const Value& self, std::int64_t dim) {
  check(self.rank() > 0, "a tensor with no dims cannot be halved");
  dim = wrap_dim(dim, self.rank());
  check(self.size(dim) % 2 == 0, "dim {} must have an even size, got {}", dim, self.size(dim));
  const std::int64_t half = self.size(dim) / 2;
  return activation([](const Expr& x, const Expr& gate) { return x * sigmoid(gate); },
                    narrow(self, dim, 0, half), narrow(self, dim, half, half));
}

const Family kActivations([](Registry& ops) {
  ops.define("relu(Tensor self) -> Tensor", relu);
  ops.define("hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor", hardtanh);
  ops.define("threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor", threshold);
  ops.define("leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor", leaky_relu);
  ops.define("_prelu_kernel(Tensor self, Tensor weight) -> Tensor", prelu);
  ops.define("elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
             elu);
  ops.define("celu(Tensor self, Scalar alpha=1.) -> Tensor", celu);
  ops.define("gelu(Tensor self, *, str approximate=\"none\") -> Tensor", gelu);
  define_unary(ops, "silu", OnlyFloat, [](const Expr& x) { return x * sigmoid(x); });
  define_unary(ops, "mish", OnlyFloat, mish);
  ops.define("softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor", softplus);

  define_unary(ops, "sigmoid", IntToFloat, sigmoid);
  ops.define("logit(Tensor self, float? eps=None) -> Tensor", logit).casts_output = true;
  ops.define("log_sigmoid_forward(Tensor self) -> (Tensor output, Tensor buffer)", log_sigmoid);
  ops.define("glu(Tensor self, int dim=-1) -> Tensor", glu);

  define_unary(ops, "hardsigmoid", OnlyFloat, hard_sigmoid);
  define_unary(ops, "hardswish", OnlyFloat, [](const Expr& x) { return x * hard_sigmoid(x); });
  ops.define("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", hardshrink);
  ops.define("softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", softshrink);
});

}  // namespace
}  // namespace pumice::ops
