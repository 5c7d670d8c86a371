#include "formats/pytree.h"

#include <algorithm>

#include "base/error.h"
#include "formats/json.h"
#include "formats/limits.h"

namespace pumice::formats {
namespace {

using Kind = Tree::Kind;

// The keys of a dict, or of a class that flattens by name, as Transformers' outputs do.
std::optional<std::vector<Tree::Literal>> read_keys(const Json& spec, std::size_t count) {
  const auto context = spec.find("context");
  const bool is_text = context && context->is_string() && context->string().starts_with('[');
  const JsonDocument document(is_text ? context->string() : "null", "context");
  Json list = context ? context->find("dict_context").value_or(document.root()) : document.root();
  if (!list.is_list()) return std::nullopt;
  // A dataclass lists the fields that it holds, and then those that are None.
  if (const auto items = list.items(); items.size() == 2 && items[0].is_list()) list = items[0];
  std::vector<Tree::Literal> keys;
  for (const Json& key : list.items()) {
    if (key.is_string()) keys.emplace_back(std::string(key.string()));
    if (key.is_integer()) keys.emplace_back(Scalar(key.integer()));
  }
  return keys.size() == count ? std::optional(keys) : std::nullopt;
}

Tree read_branch(const Json& spec, int depth, std::size_t& leaves) {
  check(depth <= kMostNesting, Fault::Value, "containers nest past the limit of {}", kMostNesting);
  const auto type = spec.find("type");
  if (!type) {
    check_ports(++leaves);
    return {Kind::Port};
  }
  const std::vector<Json> children = spec["children_spec"].items();
  const auto keys = read_keys(spec, children.size());
  Tree tree{keys ? Kind::Dict : type->string().ends_with("list") ? Kind::List : Kind::Tuple};
  for (std::size_t i = 0; i < children.size(); ++i) {
    tree.children.push_back(read_branch(children[i], depth + 1, leaves));
    if (keys) tree.children[i].key = (*keys)[i];
  }
  return tree;
}

Path child_path(const Path& path, const Tree::Literal& key, std::size_t index) {
  const auto* text = std::get_if<std::string>(&key);
  const auto* number = std::get_if<Scalar>(&key);
  const std::string step =
      text != nullptr ? *text
                      : fmt::to_string(number != nullptr ? number->to_int() : std::int64_t(index));
  check(path.name.size() + step.size() <= kMostNameBytes, Fault::Value,
        "the name of an input or an output passes the limit of {} bytes", kMostNameBytes);
  return {path.name.empty() ? step : path.name + "." + step,
          text != nullptr ? path.source + "['" + step + "']" : path.source + "[" + step + "]"};
}

}  // namespace

void check_ports(std::size_t count) {
  check(count <= kMostPorts, Fault::Value, "its inputs or outputs pass the limit of {}",
        kMostPorts);
}

Tree read_tree(std::string_view text, std::string_view name) {
  const JsonDocument document(text, name);
  const std::vector<Json> parts = document.root().items();
  check(parts.size() == 2, Fault::Value, "\"{}\" should hold a version and a tree", name);
  std::size_t leaves = 0;
  return read_branch(parts[1], 0, leaves);
}

Tree read_arguments(std::string_view text, std::span<const std::string_view> names) {
  Tree both = read_tree(text, "in_spec");
  check(both.children.size() == 2, Fault::Value, "\"in_spec\" should hold args and kwargs");
  Tree arguments{.kind = Kind::Dict, .children = std::move(both.children[0].children)};
  for (std::size_t i = 0; i < arguments.children.size(); ++i) {
    arguments.children[i].key = i < names.size() ? std::string(names[i]) : fmt::format("arg{}", i);
  }
  std::ranges::move(both.children[1].children, std::back_inserter(arguments.children));
  return arguments;
}

Path result_path(const Tree& result) { return {result.kind == Kind::Dict ? "" : "output"}; }

void for_each_leaf(Tree& tree, const Path& path,
                   const std::function<void(Tree& leaf, const Path& path)>& visit) {
  for (std::size_t i = 0; i < tree.children.size(); ++i) {
    for_each_leaf(tree.children[i], child_path(path, tree.children[i].key, i), visit);
  }
  if (tree.kind == Kind::Port) visit(tree, path);
}

}  // namespace pumice::formats
