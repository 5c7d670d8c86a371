#include "formats/pte_method.h"

#include <algorithm>

#include "base/error.h"
#include "formats/pte_calls.h"
#include "formats/pte_delegate.h"
#include "formats/pte_values.h"
#include "formats/pytree.h"
#include "runtime/link.h"

namespace pumice::formats::pte {
namespace {

// Fields, by their tables.
constexpr int kName = 0, kNesting = 1, kValues = 2, kInputs = 3, kOutputs = 4, kChains = 5,
              kOperators = 6, kDelegates = 7;         // a method
constexpr int kInputNesting = 0, kOutputNesting = 1;  // its nesting
constexpr int kInstructions = 2;                      // a chain
constexpr int kKind = 0, kBody = 1;                   // an instruction
constexpr int kCallee = 0, kArguments = 1;            // a call
constexpr int kOperatorName = 0, kOverload = 1;       // an operator
constexpr int kBackend = 0, kBlob = 1;                // a delegate

enum class Kind : std::uint8_t { Absent, Kernel, Delegate, Move, Jump, Free };

using Ids = std::vector<std::int32_t>;

// Some builds of ExecuTorch write the nesting in a form of their own, and constant methods have
// none for their inputs.
bool is_pytree(std::string_view text) { return text.starts_with('['); }

Tree flat_arguments(std::size_t count) {
  Tree arguments{Tree::Kind::Dict};
  for (std::size_t i = 0; i < count; ++i) {
    arguments.children.push_back({.kind = Tree::Kind::Port, .key = fmt::format("arg{}", i)});
  }
  return arguments;
}

Tree flat_result(std::size_t count) {
  return {.kind = Tree::Kind::Tuple, .children = std::vector<Tree>(count, {Tree::Kind::Port})};
}

std::size_t count_leaves(Tree& tree) {
  std::size_t count = 0;
  for_each_leaf(tree, {}, [&](Tree&, const Path&) { ++count; });
  return count;
}

void make_constant(Tree& leaf, const Term& term, const Path& path) {
  leaf.kind = Tree::Kind::Constant;
  if (const auto* number = std::get_if<Scalar>(&term.held)) {
    leaf.constant = *number;
  } else if (const auto* text = std::get_if<std::string>(&term.held)) {
    leaf.constant = *text;
  } else {
    check(term == Term{}, Fault::Unsupported, "'{}' is a list that is one value", path.name);
  }
}

class Reader {
 public:
  Reader(const flat::Table& plan, Data& data, flat::Budget& budget, Storages& storages)
      : plan_(plan),
        data_(data),
        budget_(budget),
        draft_(storages),
        values_(plan.tables(kValues), data, draft_) {}

  Method read() && {
    read_inputs();
    for (const flat::Table& chain : plan_.tables(kChains).all()) {
      for (const flat::Table& step : chain.tables(kInstructions).all()) read_instruction(step);
    }
    read_outputs();
    return std::move(draft_).finish(std::string(plan_.string(kName)), std::move(interface_));
  }

 private:
  // ExecuTorch holds each input that is no tensor to its traced value.
  void read_inputs() {
    const Ids ids = plan_.numbers<std::int32_t>(kInputs);
    check_ports(ids.size());
    const std::string_view text = plan_.table(kNesting).string(kInputNesting);
    Tree& arguments = interface_.arguments;
    arguments = is_pytree(text) ? read_arguments(text, {}) : flat_arguments(ids.size());
    check(count_leaves(arguments) == ids.size(), Fault::Value,
          "it has {} inputs where its signature has {}", ids.size(), count_leaves(arguments));
    auto next = ids.begin();
    for_each_leaf(arguments, {}, [&](Tree& leaf, const Path& path) {
      const std::int32_t id = *next++;
      const Declared type = values_.declared(id);
      if (!type) return make_constant(leaf, values_.get(id), path);
      leaf.port = static_cast<int>(interface_.inputs.size());
      interface_.inputs.push_back(*values_.port(path.name, id));
      values_.set(id, draft_.input(type));
    });
  }

  // The buffers and inputs that a method writes come before its own outputs.
  void read_outputs() {
    const Ids ids = plan_.numbers<std::int32_t>(kOutputs);
    check_ports(ids.size());
    const std::string_view text = plan_.table(kNesting).string(kOutputNesting);
    Tree& result = interface_.result;
    result = is_pytree(text) ? read_tree(text, "out_spec") : flat_result(ids.size());
    const std::size_t count = count_leaves(result);
    check(count <= ids.size(), Fault::Value, "it has {} outputs where its signature has {}",
          ids.size(), count);
    auto next = ids.end() - static_cast<std::int64_t>(count);
    for_each_leaf(result, result_path(result), [&](Tree& leaf, const Path& path) {
      const std::int32_t id = *next++;
      const std::optional<Port> port = values_.port(path.name, id);
      if (!port) return make_constant(leaf, values_.get(id), path);
      leaf.port = static_cast<int>(interface_.outputs.size());
      interface_.outputs.push_back(*port);
      draft_.outputs.push_back(values_.get(id));
    });
  }

  void read_instruction(const flat::Table& step) {
    const flat::Table body = step.table(kBody);
    switch (step.number<Kind>(kKind)) {
      case Kind::Absent:
        break;
      case Kind::Kernel:
        return call_kernel(plan_.tables(kOperators).at(body.number<std::int32_t>(kCallee), "op"),
                           body.numbers<std::int32_t>(kArguments));
      case Kind::Delegate:
        return call_delegate(
            plan_.tables(kDelegates).at(body.number<std::int32_t>(kCallee), "delegate"),
            body.numbers<std::int32_t>(kArguments));
      case Kind::Free:
        return;
      case Kind::Move:
      case Kind::Jump:
        fail(Fault::Unsupported, "control flow, such as torch.cond, is not supported");
    }
    fail(Fault::Unsupported, "an instruction is of a kind that is not known");
  }

  // The last id is what the call returns. An out= form has the same tensors before that, one by one
  // or in a list.
  void call_kernel(const flat::Table& callee, Ids ids) {
    const std::string op = kernel_op(callee.string(kOperatorName), callee.string(kOverload));
    try {
      check(!ids.empty(), Fault::Value, "it has no result");
      const Ids result_ids = values_.tensor_list(ids.back()).value_or(Ids{ids.back()});
      ids.pop_back();
      const runtime::Statement found = runtime::resolve(op);
      const bool is_in_place = found.op != nullptr && found.is_in_place;
      if (!is_in_place && found.host == nullptr && op != "reshape") drop_outs(ids, result_ids);

      Terms arguments = get_all(ids);
      add_tensor_options(op, arguments);
      if (op == "edge::as_strided_copy" && !ids.empty()) arguments[0] = as_it_lies(ids[0]);
      std::vector<Declared> types;
      for (const std::int32_t id : result_ids) types.push_back(values_.declared(id));
      if (is_in_place && types.size() == 1 && !arguments.empty()) {
        const Term self = arguments[0];
        if (op != "copy_" || arguments.size() < 2 || arguments[1] != self) {
          add_call(draft_, op, std::move(arguments), types);
        }
        return values_.set(result_ids[0], self);
      }
      const Terms results = add_call(draft_, op, std::move(arguments), types);
      for (std::size_t i = 0; i < results.size(); ++i) values_.set(result_ids[i], results[i]);
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", op, error.what());
    }
  }

  // A tensor with its dims in the order of ExecuTorch's memory.
  Term as_it_lies(std::int32_t id) {
    const Dims order = values_.port("", id).value_or(Port{}).order;
    return draft_.add("permute",
                      {values_.get(id), list_of<std::int64_t>({order.begin(), order.end()})});
  }

  void drop_outs(Ids& ids, const Ids& result_ids) const {
    if (!ids.empty() && values_.tensor_list(ids.back()) == result_ids) return ids.pop_back();
    if (ids.size() >= result_ids.size() &&
        std::equal(result_ids.rbegin(), result_ids.rend(), ids.rbegin())) {
      ids.resize(ids.size() - result_ids.size());
    }
  }

  void call_delegate(const flat::Table& callee, const Ids& ids) {
    const std::string_view backend = callee.string(kBackend);
    check(backend == "VulkanBackend", Fault::Unsupported,
          "a part of it is delegated to {}, whose format only that backend reads. Export it with "
          "partitioner=[VulkanPartitioner()] alone, or with no partitioner",
          backend);
    Delegate delegate(data_.blob(callee.table(kBlob)), std::bind_front(&Data::named, &data_),
                      budget_);
    const std::size_t input_count = delegate.input_count();
    check(ids.size() >= input_count + delegate.output_count() || ids.size() < input_count,
          Fault::Unsupported,
          "a Vulkan delegate computes new values for buffers, and does not say for which. Export "
          "it with the compile option alias_buffer_mutations");
    check(ids.size() == input_count + delegate.output_count(), Fault::Value,
          "a delegate with {} inputs and {} outputs is given {} values", input_count,
          delegate.output_count(), ids.size());
    Terms results = std::move(delegate).call(draft_, get_all(std::span(ids).first(input_count)));
    for (auto id = ids.begin() + static_cast<std::int64_t>(input_count); Term& result : results) {
      if (const Declared type = values_.declared(*id)) result = draft_.copy(result, type->dtype);
      values_.set(*id++, result);
    }
  }

  Terms get_all(std::span<const std::int32_t> ids) {
    Terms terms;
    for (const std::int32_t id : ids) terms.push_back(values_.get(id));
    return terms;
  }

  flat::Table plan_;
  Data& data_;
  flat::Budget& budget_;
  Draft draft_;
  Values values_;
  Interface interface_;
};

}  // namespace

Method read_method(const flat::Table& plan, Data& data, flat::Budget& budget, Storages& storages) {
  try {
    return Reader(plan, data, budget, storages).read();
  } catch (const Error& error) {
    fail(error.fault(), "method '{}': {}", plan.string(kName), error.what());
  }
}

}  // namespace pumice::formats::pte
