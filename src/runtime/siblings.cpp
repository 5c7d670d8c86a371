#include "runtime/siblings.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "kernels/matvec/matvec.h"
#include "ops/linear.h"
#include "ops/rearrange.h"

namespace pumice::runtime {
namespace {

using graph::Value;
using graph::Values;

// The arguments of `linear`, however the program spells it.
struct Linear {
  std::size_t position;
  Term input;
  Term weight;
  Term bias;
};

// A layer with so many results fills the GPU by itself, and is better off with its own epilogue.
constexpr std::int64_t kEnoughResults = 1 << 22;

// Layers stay apart if they turn out not to match, or their weights are not folded. So do those
// with few rows, whose launches overlap as they are, and so need no second copy of the weights.
Values joined_linear(const Value& input, const Values& weights,
                     const std::vector<std::optional<Value>>& biases) {
  const auto matches = [&](std::size_t i) {
    const Value& weight = weights[i];
    return input.graph().passes().packing && weight.node->is_steady && weight.rank() == 2 &&
           weight.dtype() == input.dtype() && weight.size(1) == input.size(-1) &&
           input.numel() > kernels::kFewRows * input.size(-1) &&
           input.numel() * weight.size(0) < kEnoughResults * input.size(-1) &&
           (!biases[i] ||
            (biases[i]->dtype() == input.dtype() && biases[i]->sizes() == Shape{weight.size(0)}));
  };
  Values results;
  Values terms;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (!matches(i)) {
      for (i = 0; i < weights.size(); ++i)
        results.push_back(ops::linear(input, weights[i], biases[i]));
      return results;
    }
    terms.push_back(
        biases[i].value_or(full(input.graph(), {weights[i].size(0)}, 0, input.dtype())));
  }
  const bool has_bias = std::ranges::any_of(biases, &std::optional<Value>::has_value);
  const Value all = ops::linear(input, ops::cat(weights, 0),
                                has_bias ? std::optional(ops::cat(terms, 0)) : std::nullopt);
  for (std::int64_t start = 0; const Value& weight : weights) {
    results.push_back(narrow(all, all.rank() - 1, start, weight.size(0)));
    start += weight.size(0);
  }
  return results;
}

const ops::Operator& joined_linear_operator() {
  static ops::Registry own;
  static const ops::Operator& op = own.define(
      "joined_linear(Tensor input, Tensor[] weights, Tensor?[] biases) -> Tensor[]", joined_linear);
  return op;
}

class Finder {
 public:
  Finder(const Script& script, const std::vector<bool>& is_written)
      : script_(script), is_written_(is_written), makers_(is_written.size()) {
    for (const Statement& statement : script.statements) {
      for (const Ref result : statement.results) makers_[result.id] = &statement;
    }
  }

  std::optional<Linear> linear_at(std::size_t position) const {
    const Statement& statement = script_.statements[position];
    const std::vector<Term>& x = statement.arguments;
    const Term one{Scalar(1)};
    std::optional<Linear> found;
    if (statement.name == "linear") found = {position, x[0], x[1], x[2]};
    if (statement.name == "mm") found = {position, x[0], transposed(x[1]), {}};
    if (statement.name == "addmm" && x[3] == one && x[4] == one) {
      found = {position, x[1], transposed(x[2]), x[0]};
    }
    const bool is_mergeable = found && statement.results.size() == 1 && is_weight(found->weight) &&
                              (found->bias == Term{} || is_weight(found->bias));
    return is_mergeable ? found : std::nullopt;
  }

  // Whether two terms are one value, or equal views of it, and nothing writes it.
  bool is_same(const Term& a, const Term& b) const {
    int budget = kMostComparisons;
    return is_same(a, b, budget);
  }

 private:
  // Past this many, two terms count as different. Their makers may branch, and go back any way.
  static constexpr int kMostComparisons = 256;

  bool is_same(const Term& a, const Term& b, int& budget) const {
    if (--budget < 0) return false;
    const auto* list = std::get_if<std::vector<Term>>(&a.held);
    if (const auto* other = std::get_if<std::vector<Term>>(&b.held); list && other) {
      return are_same(*list, *other, budget);
    }
    if (a == b)
      return !std::holds_alternative<Ref>(a.held) || !is_written_[std::get<Ref>(a.held).id];
    const Statement* x = maker(a);
    const Statement* y = maker(b);
    return x && y && x->name == y->name && x->results.size() == 1 &&
           (x->host != nullptr || x->op->returns_view) &&
           are_same(x->arguments, y->arguments, budget);
  }

  bool are_same(const std::vector<Term>& a, const std::vector<Term>& b, int& budget) const {
    return std::ranges::equal(a, b,
                              [&](const Term& x, const Term& y) { return is_same(x, y, budget); });
  }

  const Statement* maker(const Term& term) const {
    const auto* ref = std::get_if<Ref>(&term.held);
    return ref != nullptr ? makers_[ref->id] : nullptr;
  }

  Term transposed(const Term& term) const {
    const Statement* made = maker(term);
    return made != nullptr && made->name == "t" ? made->arguments[0] : Term{};
  }

  bool is_weight(const Term& term) const {
    const auto* ref = std::get_if<Ref>(&term.held);
    return ref != nullptr && ref->id < std::ssize(script_.inputs) &&
           script_.inputs[ref->id].is_weight && !is_written_[ref->id];
  }

  const Script& script_;
  const std::vector<bool>& is_written_;
  std::vector<const Statement*> makers_;  // by Ref
};

// Only so many groups back are searched, which keeps the time linear.
constexpr std::size_t kOpenGroups = 4;

std::vector<std::vector<Linear>> find_groups(const Script& script, const Finder& finder) {
  std::vector<std::vector<Linear>> groups;
  for (std::size_t position = 0; position < script.statements.size(); ++position) {
    const std::optional<Linear> linear = finder.linear_at(position);
    if (!linear) continue;
    const auto open = groups.end() - std::min(groups.size(), kOpenGroups);
    const auto group = std::find_if(open, groups.end(), [&](const std::vector<Linear>& members) {
      return finder.is_same(members[0].input, linear->input);
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(*linear);
  }
  return groups;
}

}  // namespace

void merge_siblings(Script& script, const std::vector<bool>& is_written) {
  std::vector<Statement>& statements = script.statements;
  for (const std::vector<Linear>& group : find_groups(script, Finder(script, is_written))) {
    if (group.size() == 1) continue;
    std::vector<Term> weights;
    std::vector<Term> biases;
    std::vector<Ref> results;
    for (const Linear& member : group) {
      weights.push_back(member.weight);
      biases.push_back(member.bias);
      results.push_back(std::exchange(statements[member.position], {}).results[0]);
    }
    statements[group[0].position] = {.name = "linear",
                                     .op = &joined_linear_operator(),
                                     .arguments = {group[0].input, {weights}, {biases}},
                                     .results = results};
  }
  std::erase_if(statements, [](const Statement& statement) { return statement.name.empty(); });
}

}  // namespace pumice::runtime
