#include "formats/formula.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "formats/limits.h"
#include "runtime/arithmetic.h"

namespace pumice::formats {
namespace {

// How tightly a piece of Python binds.
enum Level : std::uint8_t { Any, Or, And, Not, Comparison, Sum, Product, Sign, Power, Atom };

struct Infix {
  std::string_view token;
  Level level;
  std::string_view op;
  std::string_view constructor{};  // SymPy's
};

// A token comes before those that begin it.
constexpr auto kInfixes = std::to_array<Infix>({
    {"or", Or, "operator.or_"},
    {"and", And, "operator.and_"},
    {"==", Comparison, "operator.eq"},
    {"!=", Comparison, "operator.ne"},
    {"<=", Comparison, "operator.le"},
    {">=", Comparison, "operator.ge"},
    {"<", Comparison, "operator.lt"},
    {">", Comparison, "operator.gt"},
    {"+", Sum, "operator.add", "Add"},
    {"-", Sum, "operator.sub"},
    {"**", Power, "operator.pow", "Pow"},
    {"*", Product, "operator.mul", "Mul"},
    {"//", Product, "operator.floordiv", "FloorDiv"},
    {"/", Product, "operator.truediv", "IntTrueDiv"},
    {"%", Product, "operator.mod", "Mod"},
});

struct Function {
  std::string_view name;
  std::string_view constructor;
  std::string_view op;
  bool folds = false;  // over any number of arguments; the others take one
};

constexpr auto kFunctions = std::to_array<Function>({
    {"max", "Max", "sym_max", true},
    {"min", "Min", "sym_min", true},
    {"abs", "Abs", "operator.abs"},
    {"float", "ToFloat", "sym_float"},
    {"math.floor", "FloorToInt", "math.floor"},
    {"math.ceil", "CeilToInt", "math.ceil"},
    {"math.trunc", "TruncToInt", "math.trunc"},
});

// A part of a formula, printed.
struct Phrase {
  std::string text;
  Level level = Atom;

  std::string within(int outer) const { return level < outer ? "(" + text + ")" : text; }
};

struct NotUnderstood {};

}  // namespace

class Formula::Parser {
 public:
  explicit Parser(std::string_view source) : rest_(source) {}

  Formula parse() && {
    formula_.text_ = expression(Any).text;
    require(rest_.empty());
    return std::move(formula_);
  }

 private:
  static void require(bool ok) {
    if (!ok) throw NotUnderstood();
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return taken;
  }

  bool accept(std::string_view token) {
    return rest_.starts_with(token) && !take(token.size()).empty();
  }

  std::string_view word() {
    const auto is_letter = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.'; };
    return take(std::ranges::find_if_not(rest_, is_letter) - rest_.begin());
  }

  // Up to and including `last`.
  std::string_view take_through(char last) {
    const std::size_t at = rest_.find(last);
    require(at != std::string_view::npos);
    return take(at + 1);
  }

  void apply(std::string_view op, std::size_t arity) { formula_.steps_.push_back({op, arity}); }

  Phrase join(const Phrase& left, const Infix& infix, const Phrase& right) {
    apply(infix.op, 2);
    const std::string_view gap = infix.level < Product ? " " : "";
    if (infix.token == "+" && right.level > Sum && right.text.starts_with('-')) {
      return {fmt::format("{} - {}", left.within(Sum), right.text.substr(1)), Sum};
    }
    return {fmt::format("{}{}{}{}{}", left.within(infix.level), gap, infix.token, gap,
                        right.within(infix.level + 1)),
            infix.level};
  }

  Phrase expression(int least) {
    require(++depth_ <= kMostNesting);
    Phrase left = operand();
    while (true) {
      const auto* infix = std::ranges::find_if(
          kInfixes, [&](const Infix& known) { return rest_.starts_with(known.token); });
      if (infix == kInfixes.end() || infix->level < least) break;
      accept(infix->token);
      left = join(left, *infix, expression(infix->level == Power ? Sign : infix->level + 1));
    }
    --depth_;
    return left;
  }

  Phrase prefixed(std::string_view token, Level level, std::string_view op) {
    const Phrase inner = expression(level);
    apply(op, 1);
    return {std::string(token) + inner.within(level), level};
  }

  Phrase bracketed() {
    Phrase inner = expression(Any);
    require(accept(")"));
    return inner;
  }

  Phrase operand() {
    if (accept("(")) return bracketed();
    if (accept("-")) return prefixed("-", Sign, "operator.neg");
    const std::string_view first = word();
    require(!first.empty());
    if (first == "not") return prefixed("not ", Not, "sym_not");
    if (std::isdigit(static_cast<unsigned char>(first[0])) != 0) return number(first);
    if (accept("(")) return call(first);

    std::string source(first);
    while (rest_.starts_with('[') || rest_.starts_with('.')) {
      source += rest_[0] == '[' ? take_through(']') : word();
      if (accept("()")) source += "()";
    }
    return name(source);
  }

  Phrase number(std::string_view digits) {
    const auto read = [&](auto value) {
      const char* end = std::to_address(digits.end());
      const auto [stop, problem] = std::from_chars(std::to_address(digits.begin()), end, value);
      require(stop == end && problem == std::errc());
      return Scalar(value);
    };
    const bool is_float = digits.contains('.');
    formula_.steps_.push_back({.number = is_float ? read(0.0) : read(std::int64_t{0})});
    return {std::string(digits)};
  }

  Phrase name(const std::string& text) {
    std::vector<std::string>& names = formula_.names_;
    const auto index = static_cast<int>(std::ranges::find(names, text) - names.begin());
    if (index == std::ssize(names)) names.push_back(text);
    formula_.steps_.push_back({.name = index});
    return {text};
  }

  Phrase call(std::string_view callee) {
    if (callee == "Integer") return bracketed();
    if (callee == "Symbol") {
      require(accept("'"));
      const std::string symbol(word());
      take_through(')');  // what SymPy assumes of it
      return name(symbol);
    }
    Phrase phrase = expression(Any);
    if (const auto* infix = std::ranges::find(kInfixes, callee, &Infix::constructor);
        infix != kInfixes.end()) {
      while (accept(",")) phrase = join(phrase, *infix, expression(Any));
    } else {
      const auto* function = std::ranges::find_if(kFunctions, [&](const Function& known) {
        return callee == known.name || callee == known.constructor;
      });
      require(function != kFunctions.end());
      if (!function->folds) apply(function->op, 1);
      while (function->folds && accept(",")) {
        phrase.text += ", " + expression(Any).text;
        apply(function->op, 2);
      }
      phrase = {fmt::format("{}({})", function->name, phrase.text)};
    }
    require(accept(")"));
    return phrase;
  }

  std::string_view rest_;
  int depth_ = 0;
  Formula formula_;
};

std::optional<Formula> Formula::parse(std::string_view source) {
  if (source.size() > kMostFormulaBytes) return std::nullopt;
  try {
    return Parser(source).parse();
  } catch (const NotUnderstood&) {
    return std::nullopt;
  }
}

Scalar Formula::evaluate(std::span<const std::int64_t> values) const {
  std::vector<ops::Argument> stack;
  for (const Step& step : steps_) {
    Scalar result = step.name >= 0 ? Scalar(values[step.name]) : step.number;
    if (step.arity > 0) {
      result = runtime::find_host_function(step.op)(std::span(stack).last(step.arity));
      stack.resize(stack.size() - step.arity);
    }
    stack.emplace_back().held = result;
  }
  return std::get<Scalar>(stack.back().held);
}

}  // namespace pumice::formats
