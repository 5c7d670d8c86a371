#include "json_text.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/locale/encoding_utf.hpp>

namespace pumice::cli {

std::string json_text(const json::value& value) {
  // The library escapes only the controls below a space. Bytes that are not UTF-8 are left out.
  std::string text;
  for (const char16_t unit : boost::locale::conv::utf_to_utf<char16_t>(json::serialize(value))) {
    if (unit <= u'~') {
      text += static_cast<char>(unit);
    } else {
      text += fmt::format("\\u{:04x}", static_cast<unsigned>(unit));
    }
  }
  return text + '\n';
}

std::vector<std::string> strings_of(const json::value& list) {
  std::vector<std::string> strings;
  for (const json::value& item : list.as_array()) strings.emplace_back(item.as_string());
  return strings;
}

void print_json(const json::value& value) { fmt::print("{}", json_text(value)); }

}  // namespace pumice::cli
