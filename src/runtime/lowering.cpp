#include "runtime/lowering.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "runtime/admission.h"
#include "runtime/forms.h"

namespace pumice::runtime {

using graph::Value;

Lowering::Lowering(const Script& script, graph::Graph& graph, const std::vector<Ref>& refs,
                   const std::vector<ops::Argument>& arguments)
    : script_(script), graph_(graph), bindings_(script.last_use.size()) {
  for (const Program::Output& output : script.outputs) {
    if (const auto* ref = std::get_if<Ref>(&output.term.held)) returned_.emplace(ref->id, &output);
  }
  for (int i = 0; i < std::ssize(refs); ++i) {
    Binding& binding = bindings_[refs[i].id];
    if (const auto* number = std::get_if<Scalar>(&arguments[i].held)) binding = *number;
    if (const auto* value = std::get_if<Value>(&arguments[i].held)) {
      binding = View{&storages_.emplace_back(Storage{value->node, i, value->node}), value->layout};
    }
    const auto* part = std::get_if<std::vector<ops::Argument>>(&arguments[i].held);
    if (part == nullptr) continue;
    const Layout layout{ops::unpack<Ints>((*part)[1]), ops::unpack<Ints>((*part)[2]),
                        ops::unpack<std::int64_t>((*part)[3])};
    if (const auto* whole = std::get_if<Value>(&part->front().held)) {
      const Storage storage{whole->node, i, whole->node, layout.offset};
      binding = View{&storages_.emplace_back(storage), layout};
    } else {
      const Ref first = refs[ops::unpack<int>(part->front())];
      binding = View{std::get<View>(bindings_[first.id]).storage, layout};
    }
  }
}

std::size_t Lowering::lower_from(std::size_t first) {
  for (std::size_t position = first; position < script_.statements.size(); ++position) {
    const Statement& statement = script_.statements[position];
    try {
      lower(statement);
    } catch (const graph::ReadBack& read_back) {
      question_ = read_back.value;
      return position;
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", statement.name, error.what());
    }
  }
  return script_.statements.size();
}

ops::Argument Lowering::evaluate(const Term& term, bool takes_value) {
  const auto number = [&](const Scalar& value) {
    return takes_value ? ops::Argument{ops::number_operand(graph_, value)} : ops::Argument{value};
  };
  if (const auto* ref = std::get_if<Ref>(&term.held)) {
    const Binding& binding = bindings_[ref->id];
    if (const auto* value = std::get_if<Scalar>(&binding)) return number(*value);
    const auto* view = std::get_if<View>(&binding);
    return view != nullptr ? ops::Argument{Value{view->storage->version, view->layout}}
                           : ops::Argument{};
  }
  if (const auto* value = std::get_if<Scalar>(&term.held)) return number(*value);
  if (const auto* text = std::get_if<std::string>(&term.held)) return {*text};
  const auto* terms = std::get_if<std::vector<Term>>(&term.held);
  if (terms == nullptr) return {};
  std::vector<ops::Argument> list;
  list.reserve(terms->size());
  for (const Term& element : *terms) list.push_back(evaluate(element, false));
  return {std::move(list)};
}

void Lowering::lower(const Statement& statement) {
  graph_.current_operator = statement.name;
  std::vector<ops::Argument> arguments;
  arguments.reserve(statement.arguments.size());
  for (const Term& term : statement.arguments) {
    arguments.push_back(
        evaluate(term, statement.op && statement.op->takes_value[arguments.size()]));
  }
  if (statement.host != nullptr) {
    const Scalar result = statement.host(arguments);
    for (const Ref ref : statement.results) bindings_[ref.id] = result;
    return;
  }

  const ops::Operator& op = *statement.op;
  admit_arguments(op, arguments);
  std::vector<Target> targets = targets_of(statement);
  graph_.on_write = [&](const Value& view, const Value& value) { write(targets, view, value); };
  if (statement.is_in_place) {
    const auto* self = std::get_if<Ref>(&statement.arguments[0].held);
    check(self != nullptr && std::holds_alternative<View>(bindings_[self->id]), Fault::Type,
          "can only write to a tensor");
    const auto target = ops::unpack<Value>(arguments[0]);
    adopt_dtype(op, arguments, target.dtype());
    const graph::Values results = op.lowering(graph_, arguments);
    check(results.size() == 1 && results[0].node != nullptr, "has no in-place form");
    const Value& result = results[0];
    if (op.returns_view && result.node == target.node) {
      bindings_[self->id] = bind_result(statement, result);
    } else {
      write_result(op, target, result);
    }
    for (const Ref ref : statement.results) bindings_[ref.id] = bindings_[self->id];
    return;
  }
  const graph::Values results = op.lowering(graph_, arguments);
  check(statement.results.size() <= results.size(), "has {} results, and the program takes {}",
        results.size(), statement.results.size());
  for (std::size_t i = 0; const Ref ref : statement.results) {
    bindings_[ref.id] = bind_result(statement, results[i++]);
    if (returned_.contains(ref.id)) arrange_early(ref);
  }
}

// Adds the copy that `output` will ask for. At the end of the graph it would draw the kernel that
// it fuses with there too, and keep that kernel's inputs alive until then.
void Lowering::arrange_early(Ref ref) {
  const auto* view = std::get_if<View>(&bindings_[ref.id]);
  const Program::Output* wanted = returned_.at(ref.id);
  if (view == nullptr || wanted->keeps_strides || !graph_.passes().dead_code) return;
  const Value value{view->storage->version, view->layout};
  const Dims order = wanted->order.value_or(all_dims(value.rank()));
  if (wanted->takes_any_order) {
    if (!value.layout.is_dense()) copy(value);
  } else if (std::ranges::is_permutation(order, all_dims(value.rank()))) {
    arranged(value, order);
  }
}

Lowering::Binding Lowering::bind_result(const Statement& statement, const Value& result) {
  if (result.node == nullptr) return {};
  admit_result(result);
  const auto* self =
      statement.op->returns_view ? std::get_if<Ref>(&statement.arguments[0].held) : nullptr;
  const auto* base = self != nullptr ? std::get_if<View>(&bindings_[self->id]) : nullptr;
  if (base != nullptr && base->storage->version == result.node) {
    return View{base->storage, result.layout};
  }
  // A new tensor holds each of its elements once, so that it can be written.
  const Value own = result.layout.is_expanded() ? copy(result) : result;
  return View{&storages_.emplace_back(Storage{own.node}), own.layout};
}

// The tensors that a statement may write. Batch norm's schema hides that it writes any.
std::vector<Lowering::Target> Lowering::targets_of(const Statement& statement) {
  std::vector<Target> targets;
  const auto add = [&](Ref ref) {
    const auto* view = std::get_if<View>(&bindings_[ref.id]);
    if (view != nullptr) targets.push_back({view->storage, view->storage->version});
  };
  std::ranges::for_each(statement.written, add);
  if (!statement.written.empty()) return targets;
  for (const Term& argument : statement.arguments) for_each_ref(argument, add);
  return targets;
}

// Equal tensors may be one node, so each write goes to the first that has not had one.
void Lowering::write(std::vector<Target>& targets, const Value& view, const Value& value) {
  const auto target = std::ranges::find(targets, view.node, &Target::unwritten);
  check(target != targets.end(), "can only write to a tensor among its arguments");
  target->unwritten = nullptr;
  graph::Node*& version = target->storage->version;
  if (value.numel() > 0) version = update({version, view.layout}, view.layout, value).node;
}

Outcome::View Lowering::new_output(const Value& value) {
  const auto index = static_cast<int>(graph_.outputs().size());
  return {value.dtype(), graph_.output(value), false, index};
}

Outcome::Output Lowering::output(const Program::Output& wanted) {
  graph_.current_operator = {};
  const ops::Argument argument = evaluate(wanted.term, false);
  if (argument.is_none()) return {};
  if (const auto* number = std::get_if<Scalar>(&argument.held)) return *number;
  const auto value = ops::unpack<Value>(argument);
  if (wanted.takes_any_order) return new_output(value);
  if (!wanted.keeps_strides) {
    const Dims order = wanted.order.value_or(all_dims(value.rank()));
    check(std::ssize(wrap_dims(order, value.rank())) == value.rank(),
          "{} is no order for an output of sizes {}", order, value.sizes());
    Outcome::View view = new_output(arranged(value, order));
    view.layout = Layout::dense(value.sizes(), order);
    return view;
  }
  Storage& storage = *std::get<View>(bindings_[std::get<Ref>(wanted.term.held).id]).storage;
  if (storage.argument >= 0) {
    Outcome::View view{value.dtype(), value.layout, true, storage.argument};
    view.layout.offset -= storage.argument_offset;
    return view;
  }
  if (!storage.output) storage.output = new_output(value.with(value.node->layout)).index;
  return Outcome::View{value.dtype(), value.layout, false, *storage.output};
}

void Lowering::write_inputs() {
  graph_.on_write = nullptr;
  for (const Storage& storage : storages_) {
    if (storage.argument < 0 || storage.version == storage.original) continue;
    check(storage.original->as<graph::Input>() != nullptr, "cannot write to a tensor on the CPU");
    const Layout& whole = storage.original->layout;
    graph_.write({storage.original, whole}, {storage.version, whole});
  }
}

}  // namespace pumice::runtime
