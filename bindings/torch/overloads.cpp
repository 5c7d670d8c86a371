#include "overloads.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>
#include <map>

namespace pumice::aten {
namespace {

using runtime::Form;

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// The out= form of a factory takes these from its tensor.
bool is_tensor_option(const std::string& name) {
  return name == "dtype" || name == "layout" || name == "device" || name == "pin_memory";
}

// Composites that do extra work only for their gradient's sake, such as finding a pooling's
// indices.
bool replaces_composite(const c10::FunctionSchema& schema) {
  constexpr std::array<std::string_view, 5> kNames{"aten::max_pool1d", "aten::max_pool2d",
                                                   "aten::max_pool3d", "aten::mish_backward",
                                                   "aten::silu_backward"};
  return std::ranges::count(kNames, schema.name()) > 0;
}

// Some overloads are better left to PyTorch: a composite would lose its gradient, and a factory has
// a device to choose before it comes back in its out= form.
bool is_ours(const c10::OperatorHandle& handle) {
  if (replaces_composite(handle.schema())) return true;
  // A composite that has a derivative too, for the devices that fuse it.
  if (handle.schema().name() == "aten::_fused_rms_norm") return true;
  return !handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
         !handle.schema().argumentIndexWithName("device");
}

Role role_of(const c10::Argument& argument, bool takes_value) {
  if (is_written(argument)) return Role::Written;
  if (argument.real_type()->isSubtypeOf(*c10::OptionalType::create(c10::ScalarTypeType::get())) &&
      argument.name().ends_with("dtype")) {
    return Role::DType;
  }
  if (*argument.type() == *c10::ListType::ofOptionalTensors()) return Role::Indices;
  return takes_value ? Role::Value : Role::Plain;
}

// add has add_, and __lshift__ has __ilshift__.
std::string in_place_name(const std::string& name) {
  if (name == "aten::normal_functional") return "aten::normal_";
  return name.starts_with("aten::__") ? "aten::__i" + name.substr(8) : name + "_";
}

bool returns_list(const c10::FunctionSchema& schema) {
  return !schema.returns().empty() && schema.returns()[0].type()->kind() == c10::TypeKind::ListType;
}

// An overload serves an operator if, apart from out= tensors, it has the same arguments.
std::optional<Overload> match(const ops::Operator& op, const c10::FunctionSchema& functional,
                              const c10::FunctionSchema& schema) {
  const std::vector<c10::Argument>& arguments = schema.arguments();
  const std::string& overload = schema.overload_name();
  Overload result{.name = schema.name() + (overload.empty() ? "" : ".") + overload,
                  .op = &op,
                  .form = Form::Functional,
                  .stack_size = static_cast<int>(arguments.size()),
                  .returns_list = returns_list(functional),
                  .replaces_composite = replaces_composite(schema)};

  for (int i = 0; i < result.stack_size; ++i) {
    if (arguments[i].is_out()) result.targets.push_back(i);
  }
  std::size_t matched = result.targets.size();
  for (std::size_t i = 0; const c10::Argument& wanted : functional.arguments()) {
    const bool takes_value = op.takes_value[i++];
    const std::optional<int> index = schema.argumentIndexWithName(wanted.name());
    if (index && *arguments[*index].type() == *wanted.type()) {
      result.sources.push_back({*index, role_of(arguments[*index], takes_value)});
      ++matched;
    } else if (!result.targets.empty() && is_tensor_option(wanted.name())) {
      result.sources.push_back({-1, Role::Plain});
    } else {
      return std::nullopt;
    }
  }
  if (matched != arguments.size()) return std::nullopt;

  if (!result.targets.empty()) {
    result.form = Form::Out;
    const bool fits = !result.returns_list && result.targets.size() == functional.returns().size();
    return fits ? std::optional(result) : std::nullopt;
  }
  if (schema.name() != functional.name()) {
    // The target must be the operator's first argument, which polygamma's is not.
    if (result.sources[0].index != 0) return std::nullopt;
    result.form = Form::InPlace;
    result.targets = {0};
    return result;
  }
  return &schema == &functional ? std::optional(result) : std::nullopt;
}

}  // namespace

std::vector<Overload> find_overloads(std::string_view name_space) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::multimap<std::string, c10::OperatorName> by_name;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) by_name.emplace(name.name, name);

  std::vector<Overload> overloads;
  for (const auto& [full_name, op] : ops::registry().operators()) {
    const bool is_aten = !op.schema.name.contains("::");
    const std::string name = (is_aten ? "aten::" : "") + op.schema.name;
    if (!op.is_eager || op.returns_view || name.substr(0, name.find("::")) != name_space) continue;
    const std::size_t dot = full_name.find('.');
    const c10::OperatorHandle functional = dispatcher.findSchemaOrThrow(
        name.c_str(), dot == std::string::npos ? "" : &full_name[dot + 1]);
    for (const std::string& sibling : {name, in_place_name(name)}) {
      for (auto [entry, end] = by_name.equal_range(sibling); entry != end; ++entry) {
        const std::optional<c10::OperatorHandle> handle = dispatcher.findSchema(entry->second);
        if (!handle || !is_ours(*handle)) continue;
        if (auto overload = match(op, functional.schema(), handle->schema())) {
          overloads.push_back(std::move(*overload));
        }
      }
    }
  }
  return overloads;
}

}  // namespace pumice::aten
