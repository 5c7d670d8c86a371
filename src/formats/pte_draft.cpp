#include "formats/pte_draft.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "formats/pte_rewrite.h"
#include "runtime/link.h"

namespace pumice::formats::pte {
namespace {

void renumber(Term& term, const std::vector<int>& numbers) {
  if (auto* ref = std::get_if<Ref>(&term.held)) ref->id = numbers[ref->id];
  if (auto* list = std::get_if<Terms>(&term.held)) {
    for (Term& item : *list) renumber(item, numbers);
  }
}

// An op that we lack stays, so that it is reported.
bool has_effect(const Instruction& instruction) {
  return instruction.op.starts_with("_assert") || !runtime::is_supported(instruction.op) ||
         !written_by(instruction).empty();
}

}  // namespace

Port port_of(std::string name, const TensorType& type, bool is_fixed) {
  Port port{
      .name = std::move(name), .dtype = type.dtype, .order = all_dims(std::ssize(type.sizes))};
  for (const std::int64_t size : type.sizes) {
    SizeRule& rule = port.sizes.emplace_back(SizeRule{.is_fixed = is_fixed, .example = size});
    if (!is_fixed) rule.most = size;
  }
  return port;
}

std::vector<Ref> written_by(const Instruction& instruction) {
  runtime::Statement statement = runtime::resolve(instruction.op);
  if (statement.op == nullptr) return {};
  statement.arguments = instruction.positional;
  statement.arguments.resize(statement.op->schema.parameters.size());
  return runtime::written_arguments(statement);
}

Ref Draft::new_ref(const Declared& type) {
  types_.push_back(type);
  return {static_cast<int>(types_.size()) - 1};
}

Term Draft::input(const Declared& type) { return {inputs_.emplace_back(new_ref(type))}; }

Term Draft::weight(const TensorType& type, const Dims& order, const std::string& name,
                   const Storage& storage, bool shared) {
  Storage& known = storages_.try_emplace(name, storage).first->second;
  // Of the methods that share state, only one need say how it starts.
  if (!known.read && known.size == storage.size) known = storage;
  check(known.size == type.bytes(), Fault::Value, "{} has {} bytes, and {} of sizes {} needs {}",
        name, known.size, type.dtype, type.sizes, type.bytes());
  const Ref ref = new_ref(type);
  weights_.emplace(ref.id, Held{{type.dtype, Layout::dense(type.sizes, order), name}, shared});
  return {ref};
}

Terms Draft::add_all(std::string op, Terms arguments, std::span<const Declared> results) {
  Instruction instruction{std::move(op), std::move(arguments)};
  Terms terms;
  for (const Declared& type : results) {
    terms.emplace_back().held = instruction.results.emplace_back(new_ref(type));
  }
  instructions.push_back(std::move(instruction));
  return terms;
}

Term Draft::add(std::string op, Terms arguments, const Declared& result) {
  return add_all(std::move(op), std::move(arguments), {&result, 1})[0];
}

Term Draft::cast(const Term& tensor, DType dtype) {
  Declared type = type_of(tensor);
  if (type && type->dtype == dtype) return tensor;
  if (type) type->dtype = dtype;
  return add("to.dtype", {tensor, {Scalar(static_cast<int>(dtype))}}, type);
}

Term Draft::copy(const Term& tensor, DType dtype) {
  const Term converted = cast(tensor, dtype);
  return converted == tensor ? add("clone", {tensor}, type_of(tensor)) : converted;
}

Declared Draft::type_of(const Term& term) const {
  const auto* ref = std::get_if<Ref>(&term.held);
  return ref != nullptr ? types_[ref->id] : std::nullopt;
}

bool Draft::is_weight(const Term& term) const {
  const auto* ref = std::get_if<Ref>(&term.held);
  return ref != nullptr && weights_.contains(ref->id);
}

// Says which Refs are read.
std::vector<bool> Draft::drop_unread() {
  std::vector<bool> is_read(size());
  const auto note = [&](Ref ref) { is_read[ref.id] = true; };
  for (const Term& output : outputs) runtime::for_each_ref(output, note);
  std::vector<Instruction> kept;
  for (Instruction& instruction : std::views::reverse(instructions)) {
    const auto is_needed = [&](Ref ref) -> bool { return is_read[ref.id]; };
    if (std::ranges::none_of(instruction.results, is_needed) && !has_effect(instruction)) continue;
    for (const Term& argument : instruction.positional) runtime::for_each_ref(argument, note);
    kept.push_back(std::move(instruction));
  }
  std::ranges::reverse(kept);
  instructions = std::move(kept);
  return is_read;
}

void Draft::give_written_weights_copies() {
  const Writes writes(*this);
  for (auto& [id, held] : weights_) {
    if (held.is_shared || !writes.is_written_from(0, {id})) continue;
    const std::string name = fmt::format("copy {}", storages_.size());
    storages_.emplace(name, storages_.at(held.weight.storage));
    held.weight.storage = name;
  }
}

Method Draft::finish(std::string name, Interface interface) && {
  rewrite(*this);
  const std::vector<bool> is_read = drop_unread();
  give_written_weights_copies();

  Method method{std::move(name), std::move(interface)};
  runtime::Program& program = method.program;
  std::vector<int> numbers(size());
  int next = 0;
  for (const Ref input : inputs_) {
    program.inputs.push_back({method.interface.inputs[next].name});
    numbers[input.id] = next++;
  }
  for (const auto& [id, held] : weights_) {
    if (!is_read[id]) continue;
    program.inputs.push_back({held.weight.storage, true});
    method.weights.push_back(held.weight);
    numbers[id] = next++;
  }
  for (Instruction& instruction : program.instructions = std::move(instructions)) {
    for (Term& argument : instruction.positional) renumber(argument, numbers);
    for (Ref& result : instruction.results) {
      numbers[result.id] = next;
      result.id = next++;
    }
  }
  for (Term& output : outputs) {
    renumber(output, numbers);
    program.outputs.push_back({output});
  }
  return method;
}

}  // namespace pumice::formats::pte
