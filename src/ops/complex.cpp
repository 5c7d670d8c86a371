#include "ops/complex.h"

#include <algorithm>
#include <numbers>
#include <set>

#include "expr/complex.h"
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

bool serves_complex(std::string_view name) {
  static const std::set<std::string_view> kNames{
      // clang-format off
      "_conj_physical", "conj_physical", "angle", "abs", "sgn", "neg", "reciprocal", "exp", "log", "sqrt",
      "add", "sub", "rsub", "mul", "div", "addcmul", "eq", "ne", "where", "masked_fill",
      "copy", "fill", "zero", "cat", "stack", "constant_pad_nd", "repeat", "flip", "roll",
      "tril", "triu", "index", "index_select", "gather", "take",
      "sum", "mean", "linalg_vector_norm",
      "mm", "bmm", "mv", "dot", "vdot", "addmm", "baddbmm", "addbmm", "addmv",
      "_fft_c2c", "_fft_c2r",
      // clang-format on
  };
  return kNames.contains(name);
}

bool holds_complex(const Argument& argument) {
  if (const auto* value = std::get_if<Value>(&argument.held)) return is_complex(value->dtype());
  if (const auto* number = std::get_if<Scalar>(&argument.held)) return is_complex(number->dtype());
  const auto* list = std::get_if<std::vector<Argument>>(&argument.held);
  return list != nullptr && std::ranges::any_of(*list, holds_complex);
}

bool names_complex(const Schema::Parameter& parameter, const Argument& argument) {
  const auto* number = std::get_if<Scalar>(&argument.held);
  return parameter.type.starts_with("ScalarType") && number != nullptr &&
         *number == Scalar(static_cast<int>(DType::Complex64));
}

Value joined(const Value& real, const Value& imaginary) {
  check(is_floating(real.dtype()) && real.dtype() == imaginary.dtype(),
        "needs two tensors of one floating dtype, got {} and {}", real.dtype(), imaginary.dtype());
  check(real.dtype() == DType::Float32, Fault::Unsupported, "only complex64 has kernels");
  return map(complex, real, imaginary);
}

Value polar(const Value& size, const Value& angle) {
  const auto turned = [](const Expr& z) {
    return complex(real_part(z) * cos(imaginary_part(z)), real_part(z) * sin(imaginary_part(z)));
  };
  return map(turned, joined(size, angle));
}

Value angle(const Value& self) {
  if (is_complex(self.dtype())) return map(phase, self);
  const auto of_real = [](const Expr& x) {
    return where(isnan(x), x, where(x < 0, Expr::constant(std::numbers::pi, x.dtype()), 0));
  };
  return elementwise(promoted(Promote::IntToFloat, {self}), of_real, self);
}

const Family kComplex([](Registry& ops) {
  ops.define("complex(Tensor real, Tensor imag) -> Tensor", joined);
  ops.define("polar(Tensor abs, Tensor angle) -> Tensor", polar);
  ops.define("angle(Tensor self) -> Tensor", angle).casts_output = true;
  ops.define("conj_physical(Tensor self) -> Tensor", conjugated);
  ops.define("_conj_physical(Tensor self) -> Tensor", conjugated);
});

}  // namespace

void guard_against_complex(Operator& op) {
  if (serves_complex(op.schema.name)) return;
  op.lowering = [lowering = std::move(op.lowering), parameters = op.schema.parameters](
                    Graph& graph, std::span<const Argument> arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      check(!holds_complex(arguments[i]) && !names_complex(parameters[i], arguments[i]),
            Fault::Unsupported, "it has no kernel for complex numbers");
    }
    return lowering(graph, arguments);
  };
}

Value by_parts(const Value& x, const std::function<Value(const Value&)>& linear) {
  if (!is_complex(x.dtype())) return linear(x);
  return map(complex, linear(map(real_part, x)), linear(map(imaginary_part, x)));
}

Value by_parts(const Value& a, const Value& b,
               const std::function<Value(const Value&, const Value&)>& bilinear) {
  if (!is_complex(a.dtype())) return bilinear(a, b);
  const auto with = [&](const Value& part) {
    return by_parts(b, [&](const Value& other) { return bilinear(part, other); });
  };
  const auto sum = [](const Expr& z, const Expr& w) {
    return z + complex(-imaginary_part(w), real_part(w));
  };
  return map(sum, with(map(real_part, a)), with(map(imaginary_part, a)));
}

Value conjugated(const Value& x) { return is_complex(x.dtype()) ? map(conjugate, x) : x; }

}  // namespace pumice::ops
