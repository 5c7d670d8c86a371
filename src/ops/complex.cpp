#include "ops/complex.h"

#include <algorithm>
#include <map>
#include <numbers>
#include <set>

#include "expr/complex.h"
#include "graph/matmul.h"
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

bool serves_complex(std::string_view name) {
  static const std::set<std::string_view> kNames{
      // clang-format off
      "_conj_physical", "conj_physical", "angle", "abs", "sgn", "neg", "reciprocal",
      "exp", "log", "sqrt", "add", "sub", "rsub", "mul", "div", "addcmul",
      "eq", "ne", "where", "masked_fill", "masked_select", "reflection_pad1d",
      "copy", "fill", "zero", "cat", "stack", "constant_pad_nd", "repeat", "flip", "roll",
      "tril", "triu", "index", "index_select", "gather", "take",
      "sum", "mean", "linalg_vector_norm",
      "mm", "bmm", "mv", "dot", "vdot", "addmm", "baddbmm", "addbmm", "addmv",
      "_fft_c2c", "_fft_c2r", "view_as_real", "real", "imag",
      "alias", "view", "_unsafe_view", "reshape", "flatten", "squeeze", "unsqueeze", "expand",
      "slice", "select", "narrow", "permute", "transpose", "t", "clone", "contiguous",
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

Value from_parts(const Value& real, const Value& imaginary) {
  const bool are_floating = is_floating(real.dtype()) && is_floating(imaginary.dtype());
  check(are_floating && real.dtype() == imaginary.dtype(),
        are_floating ? Fault::Runtime : Fault::NotImplemented,
        "needs two tensors of one floating dtype, got {} and {}", real.dtype(), imaginary.dtype());
  check(real.dtype() == DType::Float32, Fault::Unsupported, "only complex64 has kernels");
  return map(complex, real, imaginary);
}

Value polar(const Value& size, const Value& angle) {
  const auto turned = [](const Expr& z) {
    return complex(real_part(z) * cos(imaginary_part(z)), real_part(z) * sin(imaginary_part(z)));
  };
  return map(turned, from_parts(size, angle));
}

Value angle(const Value& self) {
  if (is_complex(self.dtype())) return map(phase, self);
  const auto of_real = [](const Expr& x) {
    return where(isnan(x), x, where(x < 0, Expr::constant(std::numbers::pi, x.dtype()), 0));
  };
  return elementwise(promoted(Promote::IntToFloat, {self}), of_real, self);
}

// Along a new last dim.
Value both_parts(const Value& z) {
  check(is_complex(z.dtype()), "needs a complex tensor, got {}", z.dtype());
  const auto part = [](const Expr& number, const Expr& which) {
    return where(which == 0, real_part(number), imaginary_part(number));
  };
  return contiguous(map(part, unsqueeze(z, z.rank()), coordinate(z.graph(), {2}, 0, DType::Int32)));
}

Value from_pairs(const Value& x) {
  check(x.rank() > 0 && x.size(-1) == 2, "the last size must be 2, got sizes {}", x.sizes());
  return from_parts(select(x, x.rank() - 1, 0), select(x, x.rank() - 1, 1));
}

Value real(const Value& x) { return is_complex(x.dtype()) ? map(real_part, x) : x; }

Value imag(const Value& z) {
  check(is_complex(z.dtype()), "needs a complex tensor, got {}", z.dtype());
  return map(imaginary_part, z);
}

const std::map<std::string_view, Value (*)(const Value&)> kRetypingViews{
    {"view_as_real", both_parts}, {"view_as_complex", from_pairs}, {"real", real}, {"imag", imag}};

const Family kComplex([](Registry& ops) {
  for (const auto& [name, lowering] : kRetypingViews) {
    ops.define(fmt::format("{}(Tensor(a) self) -> Tensor(a)", name), lowering).is_eager = false;
  }
  ops.define("complex(Tensor real, Tensor imag) -> Tensor", from_parts);
  ops.define("polar(Tensor abs, Tensor angle) -> Tensor", polar);
  ops.define("angle(Tensor self) -> Tensor", angle).casts_output = true;
  ops.define("conj_physical(Tensor self) -> Tensor", conjugated);
  ops.define("_conj_physical(Tensor self) -> Tensor", conjugated);
});

}  // namespace

bool is_retyping_view(const Operator& op) { return kRetypingViews.contains(op.schema.name); }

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

// A row holds each number as its two parts, and the other factor each number as a 2 x 2 block.
Value complex_matmul(const Value& a, const Value& b) {
  const auto turned = [](const Expr& z, const Expr& which) {
    return where(which == 0, z, complex(-imaginary_part(z), real_part(z)));
  };
  const auto in_parts = [](const Value& z, Shape sizes) {
    sizes.back() *= 2;
    return reshape(both_parts(z), sizes);
  };
  Shape doubled = b.sizes();
  doubled[b.rank() - 2] *= 2;
  const Value blocks =
      map(turned, unsqueeze(b, b.rank() - 1), coordinate(b.graph(), {2, 1}, 0, DType::Int32));
  const Value product = matmul(in_parts(a, a.sizes()), in_parts(blocks, doubled));
  const auto from = [&](int first) {
    return narrow(product, product.rank() - 1, first, b.size(-1), 2);
  };
  return map(complex, from(0), from(1));
}

Value conjugated(const Value& x) { return is_complex(x.dtype()) ? map(conjugate, x) : x; }

}  // namespace pumice::ops
