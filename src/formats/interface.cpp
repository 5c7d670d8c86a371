#include "formats/interface.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/settings.h"

namespace pumice::formats {
namespace {

// The integer at which a formula of one symbol gives `wanted`. PyTorch derives sizes only linearly.
std::optional<std::int64_t> solve(const Formula& formula, std::int64_t wanted) {
  const auto at = [&](std::int64_t symbol) { return formula.evaluate(std::array{symbol}); };
  const double start = at(0).to_double();
  const Scalar guess = (static_cast<double>(wanted) - start) / (at(1).to_double() - start);
  return at(guess.to_int()) == Scalar(wanted) ? std::optional(guess.to_int()) : std::nullopt;
}

// Gives each symbol its value from the first size that has it, and holds the others to that.
class SizeCheck {
 public:
  SizeCheck(const std::vector<Port>& ports, std::span<const Given> given)
      : ports_(ports), given_(given) {}

  void check_rule(const Place& place, const SizeRule& rule) {
    const std::int64_t actual = value(place);
    if (rule.is_fixed && actual != rule.example) refuse(place, fmt::to_string(*rule.example));
    if (rule.least && actual < *rule.least) refuse(place, fmt::format("at least {}", *rule.least));
    if (rule.most && actual > *rule.most) refuse(place, fmt::format("at most {}", *rule.most));
    if (!rule.formula) return;
    formulas_.emplace_back(place, &*rule.formula);
    if (const auto& names = rule.formula->names();
        names.size() == 1 && names[0] == rule.formula->text()) {
      symbols_.try_emplace(names[0], Symbol{actual, place});
    }
  }

  // After every rule, since a size may derive from that of a later input.
  void check_formulas() {
    for (const auto& [place, formula] : formulas_) {
      const std::vector<std::string>& names = formula->names();
      if (std::ranges::all_of(names, [&](auto& name) { return symbols_.contains(name); })) {
        check_agreement(place, *formula);
      } else if (names.size() == 1) {
        const std::optional<std::int64_t> solution = solve(*formula, value(place));
        if (!solution) refuse(place, fmt::format("{} for a whole {}", formula->text(), names[0]));
        symbols_[names[0]] = {*solution, place};
      }
    }
  }

  void check_condition(const Condition& condition) const {
    Ints values;
    for (const Place& place : condition.places) values.push_back(value(place));
    if (condition.formula.evaluate({values.data(), values.size()}).to_int() != 0) return;
    if (is_disabled("conditions")) return;
    fail(Fault::Value,
         "the model was traced on the condition that {}, but {}. If it has no branch on that, "
         "PUMICE_DISABLE=conditions lets this pass",
         condition.formula.text(), state(condition.places));
  }

 private:
  struct Symbol {
    std::int64_t value;
    Place source;
  };

  void check_agreement(const Place& place, const Formula& formula) const {
    Ints values;
    for (const std::string& name : formula.names()) values.push_back(symbols_.at(name).value);
    const std::int64_t expected = formula.evaluate({values.data(), values.size()}).to_int();
    if (expected == value(place)) return;
    std::vector<Place> sources;
    for (const std::string& name : formula.names()) sources.push_back(symbols_.at(name).source);
    refuse(place, fmt::format("{}, since {}", expected, state(sources)));
  }

  std::int64_t value(const Place& place) const {
    return place.dim ? given_[place.input].sizes[*place.dim] : given_[place.input].number;
  }

  std::string state(const std::vector<Place>& places) const {
    std::vector<std::string> facts;
    facts.reserve(places.size());
    for (const Place& place : places) {
      facts.push_back(fmt::format("{}input '{}' is {}",
                                  place.dim ? fmt::format("dim {} of ", *place.dim) : "",
                                  ports_[place.input].name, value(place)));
    }
    return fmt::to_string(fmt::join(facts, " and "));
  }

  [[noreturn]] void refuse(const Place& place, const std::string& expected) const {
    const Port& port = ports_[place.input];
    check(place.dim.has_value(), Fault::Value, "input '{}': got {}, but expected {}", port.name,
          value(place), expected);
    fail(Fault::Value, "input '{}': got shape {}, but expected dim {} of {} to be {}", port.name,
         given_[place.input].sizes, *place.dim, port.type_text(), expected);
  }

  const std::vector<Port>& ports_;
  std::span<const Given> given_;
  std::map<std::string_view, Symbol> symbols_;
  std::vector<std::pair<Place, const Formula*>> formulas_;
};

}  // namespace

std::string SizeRule::text() const {
  if (is_fixed) return fmt::to_string(*example);
  return formula ? formula->text() : "?";
}

std::string Port::type_text() const {
  return fmt::format("{}[{}]", dtype,
                     fmt::join(sizes | std::views::transform(&SizeRule::text), ", "));
}

void Interface::check_count(std::size_t count) const {
  if (count == inputs.size()) return;
  fail(Fault::Type, "expected {} input{} ({}), got {}", inputs.size(),
       inputs.size() == 1 ? "" : "s",
       fmt::to_string(fmt::join(inputs | std::views::transform(&Port::name), ", ")), count);
}

void Interface::check_inputs(std::span<const Given> given) const {
  check_count(given.size());
  SizeCheck sizes(inputs, given);
  for (int input = 0; input < std::ssize(inputs); ++input) {
    const Port& port = inputs[input];
    check(given[input].dtype == port.dtype, Fault::Type, "input '{}': expected dtype {}, got {}",
          port.name, port.dtype, given[input].dtype);
    if (given[input].sizes.size() != port.sizes.size()) {
      fail(Fault::Value, "input '{}': got shape {}, but expected the {} dims of {}", port.name,
           given[input].sizes, port.sizes.size(), port.type_text());
    }
    if (port.number) sizes.check_rule({input}, *port.number);
    for (int dim = 0; dim < std::ssize(port.sizes); ++dim) {
      sizes.check_rule({input, dim}, port.sizes[dim]);
    }
  }
  sizes.check_formulas();
  for (const Condition& condition : conditions) sizes.check_condition(condition);
}

}  // namespace pumice::formats
