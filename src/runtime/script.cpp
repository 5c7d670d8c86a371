#include "runtime/script.h"

#include <algorithm>
#include <numeric>

#include "ops/complex.h"
#include "runtime/siblings.h"

namespace pumice::runtime {
namespace {

int count_refs(const Script& script) {
  auto count = static_cast<int>(script.inputs.size());
  for (const Statement& statement : script.statements) {
    for (const Ref result : statement.results) count = std::max(count, result.id + 1);
  }
  return count;
}

// Which values may share memory, and whether anything could notice if they did not.
struct Aliases {
  explicit Aliases(const Script& script) : base(count_refs(script)) {
    std::iota(base.begin(), base.end(), 0);
    is_written.resize(base.size());
    is_restrided.resize(base.size());
    std::vector<bool> has_views(base.size());
    for (const Statement& statement : script.statements) {
      shows_strides |=
          statement.name.starts_with("as_strided") || statement.name == "sym_stride.int";
      if (statement.op == nullptr || statement.arguments.empty()) continue;
      for (const Ref target : statement.written) {
        const int shared = base[target.id];
        // Under other strides, a view could become a copy, and miss the write.
        shows_strides |= has_views[shared] && shared >= std::ssize(script.inputs);
        is_written[shared] = true;
      }
      const auto* self = std::get_if<Ref>(&statement.arguments[0].held);
      const bool is_view = statement.op->returns_view;
      if (self == nullptr || !(is_view || statement.is_in_place)) continue;
      for (const Ref result : statement.results) base[result.id] = base[self->id];
      if (is_view) has_views[base[self->id]] = true;
      if (statement.name.starts_with("as_strided")) is_restrided[base[self->id]] = true;
    }
  }

  // Refuses a program that could tell such a view from the copy that stands for it.
  void check_retyping_views(const Script& script) const {
    for (const Statement& statement : script.statements) {
      if (statement.op == nullptr || !ops::is_retyping_view(*statement.op)) continue;
      for (const Ref result : statement.results) {
        check(!is_written[base[result.id]] && !is_restrided[base[result.id]], Fault::Unsupported,
              "{}: its tensor may not be written in place or given to as_strided. Clone it first",
              statement.name);
      }
    }
  }

  std::vector<int> base;           // by Ref
  std::vector<bool> is_written;    // by base
  std::vector<bool> is_restrided;  // by base
  bool shows_strides = false;
};

}  // namespace

Script::Script(const Program& program, const graph::Passes& wanted)
    : inputs(program.inputs),
      statements(link(program)),
      outputs(program.outputs),
      default_float(program.default_float),
      passes(wanted) {
  passes.tuning = program.tunes;
  const Aliases before(*this);
  before.check_retyping_views(*this);
  if (before.shows_strides || std::ranges::any_of(outputs, &Program::Output::keeps_strides)) {
    passes.layout = passes.siblings = false;
  }
  if (passes.siblings && passes.folding) merge_siblings(*this, before.is_written);

  const Aliases aliases(*this);
  for (const int base : aliases.base) may_be_written.push_back(aliases.is_written[base]);
  last_use.resize(aliases.base.size(), -1);
  int position = 0;
  const auto note_use = [&](Ref ref) { last_use[ref.id] = position; };
  for (const Statement& statement : statements) {
    for (const Term& argument : statement.arguments) for_each_ref(argument, note_use);
    ++position;
  }
  for (const Program::Output& output : outputs) for_each_ref(output.term, note_use);
}

}  // namespace pumice::runtime
