#include "formats/pt2_interface.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "formats/host_tensor.h"
#include "formats/pt2_schema.h"
#include "formats/pytree.h"

namespace pumice::formats::pt2 {
namespace {

using Kind = Tree::Kind;

// The tracer takes every size for 2 or more, and PyTorch lets 0 and 1 pass all the same.
constexpr std::int64_t kAssumedLeast = 2;

SizeRule read_rule(const Json& symbolic, const Json& ranges) {
  const Json size = symbolic.chosen();
  if (size.key() == "as_int") return {.is_fixed = true, .example = size.integer()};
  if (size.key() != "as_expr") return {};
  SizeRule rule{Formula::parse(size["expr_str"].string())};
  if (const auto hint = size.find("hint"); hint && hint->find("as_int")) {
    rule.example = (*hint)["as_int"].integer();
  }
  if (const auto range = ranges.find(rule.text())) {
    const auto least = range->find("min_val");
    if (least && least->integer() > kAssumedLeast) rule.least = least->integer();
    if (const auto most = range->find("max_val")) rule.most = most->integer();
  }
  return rule;
}

// Row-major, unless the example was dense in another order.
Dims traced_order(const std::vector<SizeRule>& sizes, const Json& strides, const Json& ranges) {
  Layout example;
  for (const SizeRule& size : sizes) example.sizes.push_back(size.example.value_or(1));
  check_sizes(example.sizes);
  for (const Json& stride : strides.items()) {
    example.strides.push_back(
        std::max<std::int64_t>(read_rule(stride, ranges).example.value_or(0), 0));
  }
  check(example.strides.size() == sizes.size(), Fault::Value, "it has {} sizes and {} strides",
        sizes.size(), example.strides.size());
  const Layout dense = Layout::dense(example.sizes, example.order());
  const auto is_as_dense = [&](std::int64_t dim) {
    return example.sizes[dim] == 1 || example.strides[dim] == dense.strides[dim];
  };
  const Dims dims = all_dims(example.rank());
  return std::ranges::all_of(dims, is_as_dense) && !dense.is_contiguous() ? example.order() : dims;
}

Port read_port(const Json& argument, std::string name, const Json& program) {
  const Json graph = program["graph_module"]["graph"];
  const Json ranges = program["range_constraints"];
  const std::string_view value = *read_name(argument);
  if (argument.key() == "as_sym_int") {
    return {name, DType::Int64, {}, {}, read_rule(graph["sym_int_values"][value], ranges)};
  }
  if (argument.key() == "as_sym_float") return {name, DType::Float64, {}, {}, SizeRule()};
  if (argument.key() == "as_sym_bool") return {name, DType::Bool, {}, {}, SizeRule()};
  const Json meta = graph["tensor_values"][value];
  check_strided(meta["layout"]);
  Port port{std::move(name), read_dtype(meta["dtype"])};
  check(!is_complex(port.dtype), Fault::Unsupported,
        "it is complex64, which no input or output may be. Pass its torch.view_as_real");
  for (const Json& size : meta["sizes"].items()) port.sizes.push_back(read_rule(size, ranges));
  port.order = traced_order(port.sizes, meta["strides"], ranges);
  return port;
}

std::vector<std::string_view> argument_names(const Json& signature) {
  std::vector<std::string_view> names;
  const auto listed = signature.find("forward_arg_names");
  for (const Json& name : listed ? listed->items() : std::vector<Json>()) {
    names.push_back(name.string());
  }
  return names;
}

// Makes each leaf of a tree a port or a constant, as its value is.
struct Leaves {
  const Json& program;
  const std::vector<Json>& values;
  std::vector<Port>& ports;
  std::size_t next = 0;
  std::map<std::string, Place, std::less<>> places{};  // by source

  void fill(Tree& leaf, const Path& path) {
    check(next < values.size(), Fault::Value, "the graph lacks a value for '{}'", path.name);
    try {
      fill_leaf(leaf, path, values[next++]);
    } catch (const Error& error) {
      fail(error.fault(), "'{}': {}", path.name, error.what());
    }
  }

  void fill_leaf(Tree& leaf, const Path& path, const Json& value) {
    if (const auto literal = read_literal(value)) {
      leaf.kind = Kind::Constant;
      leaf.constant = *literal;
      return;
    }
    check(read_name(value).has_value(), Fault::Unsupported,
          "a value of the kind {} is not supported", value.key());
    leaf.port = static_cast<int>(ports.size());
    const Port& port = ports.emplace_back(read_port(value, path.name, program));
    // A strict export names the inputs by their position.
    for (const std::string& source : {path.source, fmt::format("L['flat_args'][{}]", next - 1)}) {
      if (port.number && port.dtype == DType::Int64) places[source] = {leaf.port};
      for (int dim = 0; dim < std::ssize(port.sizes); ++dim) {
        places[fmt::format("{}.size()[{}]", source, dim)] = {leaf.port, dim};
      }
    }
  }

  void fill_all(Tree& tree, const Path& path) {
    for_each_leaf(tree, path, std::bind_front(&Leaves::fill, this));
    check(next == values.size(), Fault::Value, "the graph has {} values where its signature has {}",
          values.size(), next);
  }
};

// The places that a text names. Each source starts with "L[" and ends with "]".
std::map<std::string_view, Place> places_in(std::string_view text, const Leaves& inputs) {
  std::map<std::string_view, Place> found;
  for (std::size_t at = text.find("L["); at < text.size(); at = text.find("L[", at + 1)) {
    const std::string_view rest = text.substr(at);
    for (std::size_t end = rest.find(']'); end < rest.size(); end = rest.find(']', end + 1)) {
      const std::string_view start = rest.substr(0, end + 1);
      const auto next = inputs.places.lower_bound(start);
      if (next == inputs.places.end() || !next->first.starts_with(start)) break;
      if (next->first == start) found.emplace(start, next->second);
    }
  }
  return found;
}

// Stands in for a condition that we cannot read: the sizes that it names must be as they were
// traced.
void pin_sizes(std::string_view guard, const Leaves& inputs, std::vector<Condition>& conditions) {
  for (const auto& [source, place] : places_in(guard, inputs)) {
    const Port& port = inputs.ports[place.input];
    const SizeRule& rule = place.dim ? port.sizes[*place.dim] : *port.number;
    const std::optional<Formula> pin =
        rule.example ? Formula::parse(fmt::format("{} == {}", source, *rule.example))
                     : std::nullopt;
    check(pin && pin->names().size() == 1, Fault::Unsupported, "cannot check the condition {}",
          guard);
    conditions.push_back({*pin, {place}});
  }
}

// Leaves out those on anything but the inputs' sizes, such as on strides, which we arrange.
std::vector<Condition> read_conditions(const Json& guards, const Leaves& inputs) {
  std::vector<Condition> conditions;
  for (const Json& guard : guards.items()) {
    const std::string_view text = guard.string();
    if (text.contains(".stride()")) continue;
    const std::optional<Formula> formula = Formula::parse(text);
    if (!formula) {
      pin_sizes(text, inputs, conditions);
      continue;
    }
    Condition condition{*formula};
    for (const std::string& name : formula->names()) {
      if (inputs.places.contains(name)) condition.places.push_back(inputs.places.at(name));
    }
    if (condition.places.size() == formula->names().size())
      conditions.push_back(std::move(condition));
  }
  return conditions;
}

}  // namespace

Interface read_interface(const Json& program, const std::vector<Json>& inputs,
                         const std::vector<Json>& outputs) {
  const std::vector<Json> modules = program["graph_module"]["module_call_graph"].items();
  check(!modules.empty(), Fault::Value, "\"module_call_graph\" is empty");
  const Json signature = modules[0]["signature"];
  Interface interface{
      .arguments = read_arguments(signature["in_spec"].string(), argument_names(signature)),
      .result = read_tree(signature["out_spec"].string(), "out_spec")};

  Leaves taken{program, inputs, interface.inputs};
  taken.fill_all(interface.arguments, {"", "L"});
  Leaves returned{program, outputs, interface.outputs};
  returned.fill_all(interface.result, result_path(interface.result));
  if (const auto guards = program.find("guards_code")) {
    interface.conditions = read_conditions(*guards, taken);
  }
  return interface;
}

}  // namespace pumice::formats::pt2
