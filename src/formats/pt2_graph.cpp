#include "formats/pt2_graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.h"
#include "formats/limits.h"
#include "formats/pt2_schema.h"
#include "formats/terms.h"
#include "ops/argument.h"

namespace pumice::formats::pt2 {
namespace {

using runtime::Term;

constexpr std::int64_t kPositional = 1;  // an ArgumentKind

// The tag of a list's items, by the list's own.
const std::map<std::string_view, std::string_view> kItemTags{
    {"as_tensors", "as_tensor"},
    {"as_optional_tensors", "as_optional_tensor"},
    {"as_ints", "as_int"},
    {"as_floats", "as_float"},
    {"as_bools", "as_bool"},
    {"as_strings", "as_string"},
    {"as_sym_ints", "as_sym_int"},
    {"as_sym_floats", "as_sym_float"},
    {"as_sym_bools", "as_sym_bool"},
    {"as_int_lists", "as_ints"},
    {"as_nested_tensors", "as_tensors"}};

ops::MemoryFormat read_memory_format(const Json& number) {
  using enum ops::MemoryFormat;
  constexpr std::array kFormats{Contiguous, ChannelsLast, ChannelsLast3d, Preserve};
  const std::int64_t code = number.integer();
  check(1 <= code && code <= std::ssize(kFormats), Fault::Value, "{} is no memory format", code);
  return kFormats[code - 1];
}

// Of the chosen member of an Argument.
Term read_term(const Json& argument, const Scope& scope) {
  if (const auto name = read_name(argument)) {
    const auto found = scope.find(*name);
    check(found != scope.end(), Fault::Value, "'{}' is used before it is computed", *name);
    return found->second;
  }
  if (const auto literal = read_literal(argument)) {
    return std::visit([](const auto& value) { return Term{value}; }, *literal);
  }
  const std::string_view tag = argument.key();
  if (const auto item_tag = kItemTags.find(tag); item_tag != kItemTags.end()) {
    std::vector<Term> list;
    for (const Json& item : argument.items()) {
      list.push_back(read_term(item.under(item_tag->second), scope));
    }
    return {std::move(list)};
  }
  if (tag == "as_scalar_type") return {Scalar(static_cast<int>(read_dtype(argument)))};
  if (tag == "as_memory_format") return {Scalar(static_cast<int>(read_memory_format(argument)))};
  check(tag == "as_layout" || tag == "as_device", Fault::Unsupported,
        "an argument of the kind {} is not supported", tag);
  if (tag == "as_layout") check_strided(argument);
  return {};
}

// The chosen members of Arguments, with each list of tensors spread out.
std::vector<Json> spread(const Json& arguments) {
  std::vector<Json> all;
  for (const Json& argument : arguments.items()) {
    const Json value = argument.chosen();
    if (value.key() != "as_tensors") {
      all.push_back(value);
      continue;
    }
    for (const Json& item : value.items()) all.push_back(item.under("as_tensor"));
  }
  return all;
}

void name_values(const std::vector<Json>& names, const std::vector<Term>& terms, Scope& scope) {
  check(names.size() == terms.size(), Fault::Value, "a nested graph has {} values for {} names",
        terms.size(), names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto name = read_name(names[i])) scope[*name] = nameable(terms[i]);
  }
}

// Whether a node calls its graph once, in a mode that does not bear on the results.
bool is_plain_call(const Json& node) {
  const std::string_view target = node["target"].string();
  if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled") return true;
  if (target != "torch.ops.higher_order.wrap_with_autocast") return false;
  // Its arguments are a device, a dtype, whether it is on, whether it caches, and the graph.
  const std::vector<Json> inputs = node["inputs"].items();
  check(inputs.size() >= 5, Fault::Value, "autocast has too few arguments");
  if (!inputs[2]["arg"]["as_bool"].boolean()) return true;
  const std::string_view device = inputs[0]["arg"]["as_string"].string();
  return std::ranges::none_of(
      inputs[4]["arg"]["as_graph"]["graph"]["tensor_values"].members(),
      [&](const Json& tensor) { return tensor["device"]["type"].string() == device; });
}

// A functional graph wraps each call that writes its arguments, and passes the op first.
bool is_wrapped(const Json& node) {
  return node["target"].string() == "torch.ops.higher_order.auto_functionalized_v2";
}

std::string op_of(const Json& node) {
  if (!is_wrapped(node)) return op_name(node["target"].string());
  const std::vector<Json> inputs = node["inputs"].items();
  check(!inputs.empty(), Fault::Value, "auto_functionalized lacks its op");
  return op_name(inputs[0]["arg"]["as_operator"].string());
}

void collect_ops(const Json& graph, int depth, std::set<std::string>& ops) {
  check(depth <= kMostNesting, Fault::Value, "graphs nest past the limit of {}", kMostNesting);
  for (const Json& node : graph["nodes"].items()) {
    if (!is_plain_call(node)) ops.insert(op_of(node));
    for (const Json& input : node["inputs"].items()) {
      if (const auto inner = input["arg"].find("as_graph"))
        collect_ops((*inner)["graph"], depth + 1, ops);
    }
  }
}

}  // namespace

std::string op_name(std::string_view target) {
  if (target.ends_with(".default")) target.remove_suffix(std::string_view(".default").size());
  for (const std::string_view prefix : {"torch.ops.aten.", "torch.ops.", "torch._", "torch."}) {
    if (!target.starts_with(prefix)) continue;
    std::string name(target.substr(prefix.size()));
    const std::size_t dot = name.find('.');
    if (prefix == "torch.ops." && dot != std::string::npos) name.replace(dot, 1, "::");
    return name;
  }
  return std::string(target.starts_with("_operator.") ? target.substr(1) : target);
}

std::set<std::string> lacking_ops(const Json& graph) {
  std::set<std::string> ops;
  collect_ops(graph, 0, ops);
  std::erase_if(ops, runtime::is_supported);
  return ops;
}

std::vector<Term> GraphReader::read(const Json& graph, Scope scope) {
  for (const Json& node : graph["nodes"].items()) {
    try {
      is_plain_call(node) ? inline_graph(node, scope) : add_instruction(node, scope);
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", op_of(node), error.what());
    }
  }
  std::vector<Term> outputs;
  for (const Json& output : spread(graph["outputs"])) outputs.push_back(read_term(output, scope));
  return outputs;
}

void GraphReader::add_instruction(const Json& node, Scope& scope) {
  runtime::Instruction instruction{op_of(node)};
  const std::vector<Json> inputs = node["inputs"].items();
  for (const Json& input : std::span(inputs).subspan(is_wrapped(node) ? 1 : 0)) {
    Term term = read_term(input["arg"].chosen(), scope);
    const std::optional<Json> kind = input.find("kind");
    if (kind && kind->integer() == kPositional) {
      instruction.positional.push_back(std::move(term));
    } else {
      instruction.named.emplace_back(input["name"].string(), std::move(term));
    }
  }
  for (const Json& output : spread(node["outputs"])) {
    instruction.results.push_back({next_++});
    if (const auto name = read_name(output)) scope[*name] = {instruction.results.back()};
  }
  program_.instructions.push_back(std::move(instruction));
}

// The node's arguments are settings, then the graph, and then the graph's inputs.
void GraphReader::inline_graph(const Json& node, Scope& scope) {
  std::optional<Json> graph;
  std::vector<Term> arguments;
  for (const Json& input : node["inputs"].items()) {
    const Json argument = input["arg"].chosen();
    if (graph) {
      arguments.push_back(read_term(argument, scope));
    } else if (argument.key() == "as_graph") {
      graph = argument["graph"];
    }
  }
  check(graph.has_value(), Fault::Value, "it lacks its graph");
  Scope inner;
  name_values(spread((*graph)["inputs"]), arguments, inner);
  const std::vector<Term> results = read(*graph, std::move(inner));
  // A graph that only writes in place returns nothing, which its node gives as None.
  if (!results.empty()) name_values(spread(node["outputs"]), results, scope);
}

}  // namespace pumice::formats::pt2
