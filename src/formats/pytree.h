// Reads the text in which PyTorch says how a model's inputs or outputs nest.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "formats/interface.h"

namespace pumice::formats {

// With a Port for each leaf. `name` is for errors.
Tree read_tree(std::string_view text, std::string_view name);

// The same for a tuple of positional arguments and a dict of named ones, which become one Dict.
// Those past `names` are called "arg0", "arg1" and so on, by their position.
Tree read_arguments(std::string_view text, std::span<const std::string_view> names);

// The way to a leaf.
struct Path {
  std::string name;      // such as "masks.0"
  std::string source{};  // as conditions have it, such as "L['masks'][0]"
};

// Where the paths of a model's result start.
Path result_path(const Tree& result);

// Visits each Port in order.
void for_each_leaf(Tree& tree, const Path& path,
                   const std::function<void(Tree& leaf, const Path& path)>& visit);

// Throws if a method has too many inputs, or outputs.
void check_ports(std::size_t count);

}  // namespace pumice::formats
