#include "ops/schema.h"

namespace pumice::ops {
namespace {

// Splits at the commas that no brackets enclose.
std::vector<std::string_view> split_parameters(std::string_view list) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (list[i] == '(' || list[i] == '[') ++depth;
    if (list[i] == ')' || list[i] == ']') --depth;
    if (list[i] != ',' || depth > 0) continue;
    parts.push_back(list.substr(start, i - start));
    start = i + 2;
  }
  if (start < list.size()) parts.push_back(list.substr(start));
  return parts;
}

}  // namespace

Schema::Schema(std::string_view source) : text(source) {
  const std::size_t open = source.find('(');
  const std::size_t close = source.rfind(") -> ");
  full_name = source.substr(0, open);
  name = full_name.substr(0, full_name.find('.'));
  for (const std::string_view part : split_parameters(source.substr(open + 1, close - open - 1))) {
    if (part == "*") continue;
    const std::size_t equals = part.find('=');
    const std::string_view declaration = part.substr(0, equals);
    const std::size_t space = declaration.rfind(' ');
    Parameter& parameter = parameters.emplace_back();
    parameter.type = declaration.substr(0, space);
    parameter.name = declaration.substr(space + 1);
    if (equals != std::string_view::npos) parameter.default_text = part.substr(equals + 1);
  }
}

}  // namespace pumice::ops
