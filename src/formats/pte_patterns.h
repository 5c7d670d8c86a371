// Finds, among the small ops that an export leaves, the larger ones that they came from.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "formats/pte_draft.h"

namespace pumice::formats::pte {

class Patterns {
 public:
  // The draft must still hold its instructions.
  explicit Patterns(Draft& draft);

  // Adds the instruction to the draft, and may give a quicker way to its one result. `is_settled`
  // says that nothing it reads or makes is written later, so that a pattern may look through it.
  std::optional<Term> add(Instruction instruction, bool is_settled);

 private:
  // The arguments of the instruction that made a term, if it is this op with so many.
  const Terms* made_by(const Term& term, std::string_view op, std::size_t count) const;
  const Terms* reshaped(const Term& term) const { return made_by(term, "reshape", 2); }
  // The tensor, before the views that only add to or merge its batch dims.
  Term before_batching(Term term) const;
  Term add_view(std::string op, Terms arguments, const Declared& type);

  std::optional<Term> as_linear(const Instruction& instruction);

  std::optional<Term> safe_softmax_input(const Term& weights) const;
  Term unscaled(const Term& term, double& scale, int depth);
  Term unbatched(const Term& matrices, Terms sizes);
  std::optional<Term> as_attention(const Instruction& instruction);

  void keep_position_on_device(Instruction& instruction) const;
  std::optional<Term> as_lookup(const Instruction& instruction);

  Draft& draft_;
  bool has_cache_;
  std::map<int, Instruction> makers_;  // of settled values, by Ref
};

}  // namespace pumice::formats::pte
