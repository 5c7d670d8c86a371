// Text for machines.
#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <vector>

namespace pumice::cli {

namespace json = boost::json;

// One line of printable ASCII, so that it is safe on a terminal too.
std::string json_text(const json::value& value);
void print_json(const json::value& value);

json::array json_list(const auto& items) { return json::array(items.begin(), items.end()); }
std::vector<std::string> strings_of(const json::value& list);

}  // namespace pumice::cli
