// `_foreach_add` is `add` on each tensor of its lists, and so on, with the launches merged.
#include "foreach.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

#include "errors.h"
#include "library.h"
#include "merged_calls.h"

namespace pumice::aten {
namespace {

using runtime::Form;

constexpr std::string_view kPrefix = "aten::_foreach_";

// Where a parameter of the plain operator comes from.
struct Source {
  int index;  // on the stack, or -1
  c10::IValue otherwise;
  Role role;
};

struct Lifted {
  const ops::Operator* op;
  Form form;
  std::vector<Source> sources;
};

class ForeachKernel : public c10::OperatorKernel {
 public:
  explicit ForeachKernel(Lifted lifted) : lifted_(std::move(lifted)) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    const std::size_t count = handle.schema().arguments().size();
    const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(*stack, count);
    MergedCalls calls;
    c10::List<at::Tensor> results;
    try {
      add_calls(arguments, calls, results);
    } catch (const Error&) {
      // PyTorch's loop over the plain operator raises the right error, or falls back to the CPU.
      return handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
    }
    translate_errors([&] { calls.run(); });
    if (lifted_.form == Form::InPlace) bump_versions(arguments[0]);
    torch::jit::drop(*stack, count);
    if (lifted_.form == Form::Functional) stack->emplace_back(std::move(results));
  }

 private:
  void add_calls(c10::ArrayRef<c10::IValue> arguments, MergedCalls& calls,
                 c10::List<at::Tensor>& results) const {
    const auto leading = std::ranges::find_if(arguments, &c10::IValue::isList)->toListRef();
    const auto fits = [&](const c10::IValue& x) {
      return x.isList() ? x.toListRef().size() == leading.size()
                        : !x.isTensor() || x.toTensor().dim() == 0;
    };
    check(!leading.empty() && std::ranges::all_of(arguments, fits), "the lists do not pair up");
    for (std::size_t i = 0; i < leading.size(); ++i) {
      check(leading[i].toTensor().is_privateuseone(), "a tensor is on another device");
      Call call;
      for (const auto& [index, otherwise, role] : lifted_.sources) {
        const c10::IValue& value = index < 0 ? otherwise : arguments[index];
        call.add(index >= 0 && value.isList() ? value.toListRef()[i] : value, role);
      }
      results.push_back(calls.add(*lifted_.op, lifted_.form, call));
    }
  }

  Lifted lifted_;
};

// The plain operators that may be meant, by name.
std::vector<std::string> plain_names(const std::string& name) {
  if (name == "maximum") return {name, "clamp_min"};
  if (name == "minimum") return {name, "clamp_max"};
  return {name == "norm" ? "linalg_vector_norm" : name};
}

// Parameters pair up in order if their types agree, a list standing for its elements. The plain
// operator may have more, with defaults.
std::optional<std::vector<Source>> pair_up(const ops::Operator& op, const c10::FunctionSchema& each,
                                           Form form) {
  const std::string overload =
      op.schema.full_name.substr(std::min(op.schema.name.size() + 1, op.schema.full_name.size()));
  const c10::OperatorHandle plain = c10::Dispatcher::singleton().findSchemaOrThrow(
      ("aten::" + op.schema.name).c_str(), overload.c_str());
  if (plain.schema().returns().size() != 1) return std::nullopt;
  std::vector<Source> sources;
  int next = 0;
  for (const c10::Argument& wanted : plain.schema().arguments()) {
    c10::TypePtr given =
        next < std::ssize(each.arguments()) ? each.arguments()[next].real_type() : nullptr;
    if (given && given->kind() == c10::TypeKind::ListType) given = given->containedType(0);
    Role role = op.takes_value[sources.size()] ? Role::Value : Role::Plain;
    if (wanted.name() == "dtype") role = Role::DType;
    if (sources.empty() && form == Form::InPlace) role = Role::Written;
    if (given && *given == *wanted.real_type()) {
      sources.push_back({next++, {}, role});
    } else if (wanted.default_value()) {
      sources.push_back({-1, *wanted.default_value(), role});
    } else {
      return std::nullopt;
    }
  }
  return next == std::ssize(each.arguments()) ? std::optional(sources) : std::nullopt;
}

std::optional<Lifted> lift(const c10::FunctionSchema& each) {
  if (each.arguments().back().is_out()) return std::nullopt;
  const Form form = each.name().ends_with('_') ? Form::InPlace : Form::Functional;
  std::string name = each.name().substr(kPrefix.size());
  if (form == Form::InPlace) name.pop_back();
  const auto& operators = ops::registry().operators();
  for (const std::string& plain : plain_names(name)) {
    // Overloads follow their name in the map.
    for (auto entry = operators.lower_bound(plain);
         entry != operators.end() && entry->second.schema.name == plain; ++entry) {
      if (auto sources = pair_up(entry->second, each, form))
        return Lifted{&entry->second, form, *sources};
    }
  }
  return std::nullopt;
}

}  // namespace

void register_foreach(torch::Library& library) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with(kPrefix)) continue;
    if (std::optional<Lifted> lifted = lift(dispatcher.findSchema(name)->schema())) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(
                       std::make_unique<ForeachKernel>(std::move(*lifted))));
    }
  }
}

}  // namespace pumice::aten
