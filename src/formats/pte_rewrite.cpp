#include "formats/pte_rewrite.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "formats/pte_patterns.h"
#include "runtime/link.h"

namespace pumice::formats::pte {
namespace {

// "slice.Tensor" for "slice_copy.Tensor".
std::optional<std::string> view_form(const std::string& op) {
  constexpr std::string_view kEnd = "_copy";
  if (op == "view_copy") return "reshape";
  const std::size_t end = std::min(op.find('.'), op.size());
  if (!op.substr(0, end).ends_with(kEnd)) return std::nullopt;
  const std::string view = op.substr(0, end - kEnd.size()) + op.substr(end);
  const ops::Operator* found = runtime::resolve(view).op;
  return found != nullptr && found->returns_view ? std::optional(view) : std::nullopt;
}

void substitute(Term& term, const std::map<int, Term>& replacements) {
  if (auto* list = std::get_if<Terms>(&term.held)) {
    for (Term& item : *list) substitute(item, replacements);
  } else if (const auto* ref = std::get_if<Ref>(&term.held);
             ref && replacements.contains(ref->id)) {
    term = replacements.at(ref->id);
  }
}

// Whether nothing that the instruction reads or makes changes from here on.
bool is_settled(const Instruction& instruction, std::int64_t position, const Writes& writes) {
  bool is_written = false;
  const auto note = [&](Ref ref) { is_written |= writes.is_written_from(position, ref); };
  for (const Term& argument : instruction.positional) runtime::for_each_ref(argument, note);
  std::ranges::for_each(instruction.results, note);
  return !is_written;
}

}  // namespace

Writes::Writes(const Draft& draft) : bases_(draft.size()), last_(draft.size(), -1) {
  std::iota(bases_.begin(), bases_.end(), 0);
  for (std::int64_t position = 0; const Instruction& instruction : draft.instructions) {
    for (const Ref ref : written_by(instruction)) last_[bases_[ref.id]] = position;
    ++position;
    const runtime::Statement found = runtime::resolve(instruction.op);
    if (found.op == nullptr || instruction.positional.empty()) continue;
    const auto* self = std::get_if<Ref>(&instruction.positional[0].held);
    if (self == nullptr || !(found.op->returns_view || found.is_in_place)) continue;
    for (const Ref result : instruction.results) bases_[result.id] = bases_[self->id];
  }
}

void rewrite(Draft& draft) {
  const Writes writes(draft);
  Patterns patterns(draft);
  std::map<int, Term> replacements;  // by Ref
  std::int64_t position = 0;
  for (Instruction& instruction : std::exchange(draft.instructions, {})) {
    const bool settled = is_settled(instruction, position++, writes);
    for (Term& argument : instruction.positional) substitute(argument, replacements);
    if (settled) instruction.op = view_form(instruction.op).value_or(instruction.op);
    if (const std::optional<Term> simpler = patterns.add(instruction, settled)) {
      replacements[instruction.results[0].id] = *simpler;
    }
  }
  for (Term& output : draft.outputs) substitute(output, replacements);
}

}  // namespace pumice::formats::pte
