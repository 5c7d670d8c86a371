#include "runtime/unwrap.h"

#include <algorithm>
#include <span>

#include "ops/registry.h"

namespace pumice::runtime {
namespace {

// A clone that keeps strides and offset. It costs nothing, since a write makes a new node anyway.
const ops::Family kFork([](ops::Registry& ops) {
  ops.define("runtime::fork(Tensor self) -> Tensor", [](const graph::Value& self) { return self; });
});

// None if the instruction lacks it.
Term named(const Instruction& instruction, std::string_view name) {
  const auto found =
      std::ranges::find(instruction.named, name, &std::pair<std::string, Term>::first);
  return found != instruction.named.end() ? found->second : Term{};
}

// The view of a clone that a written parameter stands for.
Term written_view(const Instruction& wrapped, std::string_view parameter,
                  std::span<const Ref> clones, std::vector<Instruction>& parts, int& spare) {
  const auto note = [&](std::string_view what) {
    return named(wrapped, fmt::format("_{}_{}", parameter, what));
  };
  check(note("length") == Term{}, Fault::Unsupported, "{} writes a list of tensors", wrapped.op);
  const Term index = note("base_index");
  if (index == Term{}) return {};
  const auto* number = std::get_if<Scalar>(&index.held);
  check(number != nullptr && 0 <= number->to_int() && number->to_int() < std::ssize(clones),
        "{} has no base for {}", wrapped.op, parameter);
  Term base{clones[number->to_int()]};
  if (note("slice_dim") != Term{}) {
    parts.push_back(
        {"slice.Tensor", {base, note("slice_dim"), note("slice_start"), note("slice_end")}});
  } else if (note("size") != Term{}) {
    parts.push_back({"as_strided", {base, note("size"), note("stride"), note("storage_offset")}});
  } else {
    return base;
  }
  return {parts.back().results.emplace_back(spare++)};
}

}  // namespace

bool is_wrapped(const Instruction& instruction) {
  return named(instruction, "_all_bases") != Term{};
}

std::vector<Instruction> unwrap(const Instruction& wrapped, const ops::Schema& schema, int& spare) {
  const Term all = named(wrapped, "_all_bases");
  const auto* bases = std::get_if<std::vector<Term>>(&all.held);
  check(bases != nullptr && bases->size() < wrapped.results.size(),
        "{} must return each of its bases", wrapped.op);
  const std::span<const Ref> clones = std::span(wrapped.results).last(bases->size());
  std::vector<Instruction> parts;
  parts.reserve(clones.size() + 1);
  for (std::size_t i = 0; i < clones.size(); ++i) {
    parts.push_back({.op = "runtime::fork", .positional = {(*bases)[i]}, .results = {clones[i]}});
  }

  Instruction call{wrapped.op};
  for (const auto& [type, name, default_text] : schema.parameters) {
    const bool is_written = type.contains('!');
    call.positional.push_back(is_written ? written_view(wrapped, name, clones, parts, spare)
                                         : named(wrapped, name));
  }
  if (!schema.text.ends_with("-> ()")) {
    call.results.assign(wrapped.results.begin(), wrapped.results.end() - std::ssize(clones));
  }
  parts.push_back(std::move(call));
  return parts;
}

}  // namespace pumice::runtime
