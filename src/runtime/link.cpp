#include "runtime/link.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "runtime/unwrap.h"

namespace pumice::runtime {
namespace {

const ops::Operator* find_operator(std::string_view name) {
  const auto& operators = ops::registry().operators();
  const auto found = operators.find(name);
  return found != operators.end() ? &found->second : nullptr;
}

// The operator whose result an in-place op writes into its first argument.
const ops::Operator* find_functional(std::string_view op) {
  const std::string_view name = op.substr(0, op.find('.'));
  const std::string_view overload = op.substr(name.size());
  if (name.starts_with("__i")) return find_operator(fmt::format("__{}", op.substr(3)));
  if (!name.ends_with('_')) return nullptr;
  if (op == "normal_") return find_operator("normal_functional");
  const std::string_view stem = name.substr(0, name.size() - 1);
  const ops::Operator* same = find_operator(fmt::format("{}{}", stem, overload));
  // pow_.Scalar is pow.Tensor_Scalar in place, and transpose_ is transpose.int.
  const ops::Operator* longer =
      find_operator(overload.empty() ? fmt::format("{}.int", stem)
                                     : fmt::format("{}.Tensor_{}", stem, overload.substr(1)));
  return overload.empty() == (same != nullptr) || longer == nullptr ? same : longer;
}

Term parse_default(const std::string& text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return {Scalar(text == "True")};
  if (text == "long") return {Scalar(static_cast<int>(DType::Int64))};
  if (text == "contiguous_format") return {Scalar(static_cast<int>(ops::MemoryFormat::Contiguous))};
  if (text[0] == '"' || text[0] == '\'') return {text.substr(1, text.size() - 2)};
  if (text[0] == '[') {
    std::vector<Term> list;
    for (std::size_t at = 1; at + 1 < text.size();
         at = std::min(text.find(',', at), text.size()) + 1) {
      list.emplace_back().held = Scalar(std::stoll(text.substr(at)));
    }
    return {list};
  }
  const bool is_float = text.find_first_of(".e") != std::string::npos;
  return {is_float ? Scalar(std::stod(text)) : Scalar(std::stoll(text))};
}

// One number stands for all those of an `int[2]`.
Term widen_to_list(Term term, const std::string& type) {
  const std::size_t open = type.find('[');
  if (open == std::string::npos || type[open + 1] == ']' ||
      !std::holds_alternative<Scalar>(term.held)) {
    return term;
  }
  return {std::vector<Term>(std::stoi(type.substr(open + 1)), term)};
}

std::vector<Term> bind_arguments(const Instruction& instruction, const ops::Schema& schema) {
  check(instruction.positional.size() <= schema.parameters.size(), Fault::Type,
        "{} takes {} arguments, got {}", instruction.op, schema.parameters.size(),
        instruction.positional.size());
  std::vector<Term> arguments;
  std::size_t named = 0;
  for (const ops::Schema::Parameter& parameter : schema.parameters) {
    const auto given =
        std::ranges::find(instruction.named, parameter.name, &std::pair<std::string, Term>::first);
    Term term;
    if (arguments.size() < instruction.positional.size()) {
      term = instruction.positional[arguments.size()];
    } else if (given != instruction.named.end()) {
      term = given->second;
      ++named;
    } else {
      check(parameter.default_text.has_value(), Fault::Type, "{} needs the argument {}",
            instruction.op, parameter.name);
      term = parse_default(*parameter.default_text);
    }
    arguments.push_back(widen_to_list(std::move(term), parameter.type));
  }
  check(named == instruction.named.size(), Fault::Type,
        "{} has an argument that is repeated, or not in its schema {}", instruction.op,
        schema.text);
  return arguments;
}

Statement to_statement(const Instruction& instruction) {
  Statement statement = resolve(instruction.op);
  check(statement.op != nullptr || statement.host != nullptr, Fault::Unsupported,
        "{} is not supported", instruction.op);
  statement.results = instruction.results;
  if (statement.host != nullptr) {
    statement.arguments = instruction.positional;
    for (const auto& [name, term] : instruction.named) statement.arguments.push_back(term);
  } else {
    statement.arguments = bind_arguments(instruction, statement.op->schema);
    statement.written = written_arguments(statement);
  }
  return statement;
}

void check_all_supported(const Program& program) {
  std::set<std::string_view> lacking;
  for (const Instruction& instruction : program.instructions) {
    if (!is_supported(instruction.op)) lacking.insert(instruction.op);
  }
  check(lacking.empty(), Fault::Unsupported, "these ops are not supported: {}",
        fmt::to_string(fmt::join(lacking, ", ")));
}

}  // namespace

Statement resolve(const std::string& name) {
  Statement statement{name, find_operator(name), find_host_function(name)};
  // Its functional form has no default, so its result is defined under its own name.
  statement.is_in_place = name == "bernoulli_.float";
  if (statement.op == nullptr && statement.host == nullptr) {
    statement.op = find_functional(name);
    statement.is_in_place = true;
  }
  return statement;
}

std::vector<Ref> written_arguments(const Statement& statement) {
  std::vector<Ref> written;
  for (std::size_t i = 0; i < statement.arguments.size(); ++i) {
    const bool is_self = i == 0 && statement.is_in_place && !statement.op->returns_view;
    if (!is_self && !statement.op->schema.parameters[i].type.contains('!')) continue;
    for_each_ref(statement.arguments[i], [&](Ref ref) { written.push_back(ref); });
  }
  return written;
}

bool is_supported(std::string_view op) {
  const Statement statement = resolve(std::string(op));
  return statement.op != nullptr || statement.host != nullptr;
}

std::vector<Statement> link(const Program& program) {
  check_all_supported(program);
  std::vector<Statement> statements;
  auto defined = static_cast<int>(program.inputs.size());
  const auto check_defined = [&](Ref ref) {
    check(0 <= ref.id && ref.id < defined, "value {} is used before it is computed", ref.id);
  };
  int spare = defined;
  for (const Instruction& instruction : program.instructions)
    spare += std::ssize(instruction.results);
  for (const Instruction& instruction : program.instructions) {
    for (const Term& term : instruction.positional) for_each_ref(term, check_defined);
    for (const auto& [name, term] : instruction.named) for_each_ref(term, check_defined);
    for (const Ref result : instruction.results) {
      check(result.id == defined++, "the results of {} are not numbered in order", instruction.op);
    }
    if (!is_wrapped(instruction)) {
      statements.push_back(to_statement(instruction));
      continue;
    }
    const ops::Operator* op = find_operator(instruction.op);
    check(op != nullptr, "{} cannot be wrapped", instruction.op);
    for (const Instruction& part : unwrap(instruction, op->schema, spare)) {
      statements.push_back(to_statement(part));
    }
  }
  for (const Program::Output& output : program.outputs) for_each_ref(output.term, check_defined);
  return statements;
}

void for_each_ref(const Term& term, const std::function<void(Ref)>& visit) {
  if (const auto* ref = std::get_if<Ref>(&term.held)) visit(*ref);
  if (const auto* list = std::get_if<std::vector<Term>>(&term.held)) {
    for (const Term& element : *list) for_each_ref(element, visit);
  }
}

}  // namespace pumice::runtime
