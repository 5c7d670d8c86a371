#include "expr/glsl.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "expr/node.h"

namespace pumice {
namespace {

using Kind = Expr::Node::Kind;

std::string glsl_cast(std::string value, DType from, DType to) {
  if (widened(from) != widened(to)) value = fmt::format("to_{}({})", glsl_type(to), value);
  if (to == widened(to) || is_lossless(from, to)) return value;
  return fmt::format("narrow_{}({})", to, value);
}

std::string glsl_operation(const Expr::Node& node, const SmallVector<std::string, 3>& operands) {
  switch (node.kind) {
    case Kind::Cast:
      return glsl_cast(operands[0], node.operands[0].dtype(), node.dtype);
    case Kind::Where:
      return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    case Kind::Call:
      return fmt::format("{}({})", node.operation.function, fmt::join(operands, ", "));
    default:
      return glsl_constant(node.value, node.dtype);
  }
}

}  // namespace

std::string_view glsl_type(DType dtype) {
  switch (widened(dtype)) {
    case DType::Bool:
      return "bool";
    case DType::Int32:
      return "int";
    case DType::Int64:
      return "i64";
    case DType::Float32:
      return "float";
    case DType::Complex64:
      return "vec2";
    default:
      return "double";
  }
}

std::string glsl_constant(const Scalar& value, DType dtype) {
  const Scalar held = converted(value, dtype);
  const DType wide = widened(dtype);
  if (wide == DType::Bool) return held.to_int() != 0 ? "true" : "false";
  if (wide == DType::Int32) return fmt::to_string(held.to_int());
  const std::uint64_t bits = held.bits(wide);
  if (wide == DType::Float32) {
    const auto single = static_cast<float>(held.to_double());
    if (bits == 0 || std::isnormal(single)) return fmt::format("{:#.9g}", single);
    return fmt::format("uintBitsToFloat({:#x}u)", bits);
  }
  return fmt::format("decode_{}(uvec2({:#x}u, {:#x}u))", wide, bits & 0xffffffff, bits >> 32);
}

std::string glsl_statements(const Expr& expr, const std::function<std::string(int)>& argument) {
  std::string text;
  std::unordered_map<std::uint64_t, std::string> names;
  for (const Expr* part : subexpressions(expr)) {
    const Expr::Node& node = part->node();
    SmallVector<std::string, 3> operands;
    for (const Expr& operand : node.operands) operands.push_back(names.at(operand.hash()));
    const std::string name = fmt::format("expr_{}", names.size());
    const std::string value =
        node.kind == Kind::Argument ? argument(node.index) : glsl_operation(node, operands);
    text += fmt::format("  {} {} = {};\n", glsl_type(node.dtype), name, value);
    names.emplace(node.hash, name);
  }
  return text + fmt::format("  return {};\n", names.at(expr.hash()));
}

Expr before_encoding(const Expr& expr) {
  const Expr::Node& node = expr.node();
  return node.kind == Kind::Cast ? cast(node.operands[0], widened(node.dtype)) : expr;
}

std::int64_t count_operations(const Expr& expr) {
  return std::ranges::count_if(subexpressions(expr),
                               [](const Expr* part) { return !part->node().operands.empty(); });
}

bool uses_float64(const Expr& expr) { return expr.node().uses_float64; }

}  // namespace pumice
