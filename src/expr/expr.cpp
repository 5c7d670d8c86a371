#include "expr/expr.h"

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "expr/node.h"

namespace pumice {
namespace {

using Node = Expr::Node;
using Kind = Node::Kind;
using Operands = SmallVector<Expr, 3>;

Expr make(Node node) {
  const bool has_value = node.kind == Kind::Literal || node.kind == Kind::Constant;
  std::array<std::uint64_t, 6> words{
      static_cast<std::uint64_t>(node.kind), static_cast<std::uint64_t>(node.dtype),
      has_value ? node.value.bits(node.value.dtype()) : static_cast<std::uint64_t>(node.index)};
  node.uses_float64 = node.dtype == DType::Float64;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    words[3 + i] = node.operands[i].hash();
    node.uses_float64 |= node.operands[i].node().uses_float64;
  }
  const std::string_view name = node.operation.function;
  node.hash = hash_bytes(words.data(), sizeof words, hash_bytes(name.data(), name.size()));
  return Expr(std::make_shared<const Node>(std::move(node)));
}

bool is_literal(const Expr& x) { return x.node().kind == Kind::Literal; }
bool is_constant(const Expr& x) { return is_literal(x) || x.node().kind == Kind::Constant; }
bool equals(const Expr& x, double value) {
  return is_constant(x) && x.node().value.to_double() == value;
}

// Gives literals the dtype of the other operands, which must agree, and returns it.
DType unify(std::string_view function, std::span<Expr> operands) {
  const auto typed = std::ranges::find_if_not(operands, is_literal);
  const DType dtype = typed != operands.end()
                          ? typed->dtype()
                          : promote(operands.front().dtype(), operands.back().dtype());
  for (Expr& operand : operands) {
    if (is_literal(operand) &&
        (category(dtype) >= Category::Floating || !is_floating(operand.dtype()))) {
      operand = cast(operand, dtype);
    }
    check(operand.dtype() == dtype, "{}: operands differ in dtype: {} and {}", function, dtype,
          operand.dtype());
  }
  return dtype;
}

// The operand that the operation would return unchanged, if there is one.
const Expr* unchanged_operand(Operation::Identity identity, const Operands& operands) {
  using enum Operation::Identity;
  // Adding a floating zero is not exact: it turns -0 into +0.
  if (identity == None || (identity == IntegerZero && is_floating(operands[0].dtype()))) {
    return nullptr;
  }
  const double neutral = identity == IntegerZero ? 0 : 1;
  if (equals(operands[1], neutral)) return operands.data();
  return identity != RightOne && equals(operands[0], neutral) ? &operands[1] : nullptr;
}

// Rounds to even, into a format with `digits` significant bits and exponents up to `max_exponent`.
double round_to_format(float value, int digits, int max_exponent) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int exponent = std::max(std::ilogb(value), 1 - max_exponent);
  const double ulp = std::ldexp(1.0, exponent - digits + 1);
  const double rounded = std::nearbyint(value / ulp) * ulp;
  return std::abs(rounded) < std::ldexp(2.0, max_exponent) ? rounded : rounded * HUGE_VAL;
}

Expr rebuild(const Node& node, Operands operands) {
  if (node.kind == Kind::Cast) return cast(operands[0], node.dtype);
  if (node.kind == Kind::Where) return where(operands[0], operands[1], operands[2]);
  return call(node.operation, std::move(operands));
}

// Replaces each outermost part for which `replacement` gives an expression.
Expr rewrite(const Expr& expr, const std::function<const Expr*(const Node&)>& replacement) {
  boost::unordered_flat_map<std::uint64_t, Expr> done;
  const auto visit = [&](const auto& self, const Expr& x) -> Expr {
    const Node& node = x.node();
    if (const Expr* other = replacement(node)) return *other;
    if (node.operands.empty()) return x;
    if (const auto found = done.find(node.hash); found != done.end()) return found->second;
    Operands operands;
    for (const Expr& operand : node.operands) operands.push_back(self(self, operand));
    const bool same = std::ranges::equal(operands, node.operands, {}, &Expr::hash, &Expr::hash);
    Expr result = same ? x : rebuild(node, std::move(operands));
    // Most expressions are one operation, and then the table allocates nothing.
    if (&x != &expr) done.emplace(node.hash, result);
    return result;
  };
  return visit(visit, expr);
}

}  // namespace

Expr Expr::argument(int index, DType dtype) {
  const auto make_argument = [&] {
    return make({.kind = Kind::Argument, .dtype = dtype, .index = index});
  };
  // Arguments are half of all the nodes that planning makes, and the same few recur.
  constexpr int kKept = 32;
  thread_local std::array<std::array<Expr, kKept>, static_cast<int>(DType::Complex64) + 1> kept;
  if (index >= kKept) return make_argument();
  Expr& argument = kept[static_cast<int>(dtype)][index];
  if (!argument.node_) argument = make_argument();
  return argument;
}

Expr Expr::constant(const Scalar& value, DType dtype) {
  return make({.kind = Kind::Constant, .dtype = dtype, .value = converted(value, dtype)});
}

Expr Expr::literal(const Scalar& value) {
  const DType dtype = is_floating(value.dtype()) ? DType::Float32 : value.dtype();
  return make({.kind = Kind::Literal, .dtype = dtype, .value = value});
}

DType Expr::dtype() const { return node_->dtype; }
std::uint64_t Expr::hash() const { return node_->hash; }
int Expr::argument_index() const { return node_->index; }

bool is_lossless(DType from, DType to) {
  return from == DType::Bool || (category(from) == category(to) && promote(from, to) == to);
}

Scalar converted(const Scalar& value, DType dtype) {
  const auto single = [&] {
    return is_floating(value.dtype()) ? static_cast<float>(value.to_double())
                                      : static_cast<float>(value.to_int());
  };
  switch (dtype) {
    case DType::Bool:
      return value.to_double() != 0;
    case DType::UInt8:
      return static_cast<std::uint8_t>(value.to_int());
    case DType::Int8:
      return static_cast<std::int8_t>(value.to_int());
    case DType::Int16:
      return static_cast<std::int16_t>(value.to_int());
    case DType::Int32:
      return static_cast<std::int32_t>(value.to_int());
    case DType::Int64:
      return value.to_int();
    case DType::Float16:
      return round_to_format(single(), 11, 15);
    case DType::BFloat16:
      return round_to_format(single(), 8, 127);
    case DType::Float32:
      return single();
    default:
      return value.to_double();
  }
}

Expr cast(const Expr& x, DType to) {
  const Node& node = x.node();
  if (node.dtype == to && !is_literal(x)) return x;
  if (is_constant(x)) return Expr::constant(node.value, to);
  if (node.kind == Kind::Cast && is_lossless(node.operands[0].dtype(), node.dtype)) {
    return cast(node.operands[0], to);
  }
  return make({.kind = Kind::Cast, .dtype = to, .operands = {x}});
}

Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  check(condition.dtype() == DType::Bool, "where: the condition is {}, not bool",
        condition.dtype());
  Operands operands{condition, a, b};
  const DType dtype = unify("where", {&operands[1], 2});
  if (is_constant(condition)) return operands[equals(condition, 0) ? 2 : 1];
  return make({.kind = Kind::Where, .dtype = dtype, .operands = std::move(operands)});
}

Expr call(const Operation& operation, Operands operands) {
  const DType dtype = unify(operation.function, {operands.data(), operands.size()});
  if ((operation.domain & Operation::only(dtype)) == 0) {
    check(dtype != DType::Float64 || (operation.domain & Operation::only(DType::Float32)) == 0,
          Fault::Unsupported, "{}: Vulkan cannot compute this in float64", operation.function);
    fail(is_complex(dtype) ? Fault::Unsupported : Fault::NotImplemented,
         "{}: not implemented for {}", operation.function, dtype);
  }
  if (const Expr* operand = unchanged_operand(operation.identity, operands)) return *operand;
  return make({.kind = Kind::Call,
               .dtype = operation.result.value_or(dtype),
               .operation = operation,
               .operands = std::move(operands)});
}

std::vector<const Expr*> subexpressions(const Expr& expr) {
  std::vector<const Expr*> order;
  order.reserve(16);
  boost::unordered_flat_set<std::uint64_t> seen;
  const auto visit = [&](const auto& self, const Expr& x) {
    if (!seen.insert(x.hash()).second) return;
    for (const Expr& operand : x.node().operands) self(self, operand);
    order.push_back(&x);
  };
  visit(visit, expr);
  return order;
}

Expr substitute(const Expr& expr, std::span<const Expr> arguments) {
  return rewrite(expr, [&](const Node& node) -> const Expr* {
    if (node.kind != Kind::Argument) return nullptr;
    check(node.index < std::ssize(arguments) && arguments[node.index].dtype() == node.dtype,
          "substitute: no {} for argument {}", node.dtype, node.index);
    return &arguments[node.index];
  });
}

Expr replace(const Expr& expr, const Expr& part, const Expr& with) {
  return rewrite(expr,
                 [&](const Node& node) { return node.hash == part.hash() ? &with : nullptr; });
}

void for_each_argument(const Expr& expr, const std::function<void(int)>& visit) {
  for (const Expr* part : subexpressions(expr)) {
    if (part->argument_index() >= 0) visit(part->argument_index());
  }
}

}  // namespace pumice
