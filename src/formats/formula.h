// Arithmetic on named sizes, as a file states its rules for inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/scalar.h"

namespace pumice::formats {

class Formula {
 public:
  // Takes Python, such as "L['x'].size()[0] % 2 == 0", and SymPy's constructors, such as
  // "Mul(Integer(2), Symbol('s0'))". Empty for whatever else.
  static std::optional<Formula> parse(std::string_view source);

  // As Python, such as "2*s0".
  const std::string& text() const { return text_; }
  // The symbols, or the sources such as "L['x'].size()[0]", each once.
  const std::vector<std::string>& names() const { return names_; }

  // With one value for each name.
  Scalar evaluate(std::span<const std::int64_t> values) const;

 private:
  class Parser;

  // In postfix order: an op of a Program, on the last values; or else a name; or else a number.
  struct Step {
    std::string_view op{};
    std::size_t arity = 0;
    int name = -1;
    Scalar number{};
  };

  std::string text_;
  std::vector<std::string> names_;
  std::vector<Step> steps_;
};

}  // namespace pumice::formats
