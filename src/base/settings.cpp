#include "base/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <string>

namespace pumice {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_disabled(std::string_view name) {
  std::string list = fmt::format(",{},", setting("PUMICE_DISABLE"));
  std::erase(list, ' ');
  return list.contains(fmt::format(",{},", name));
}

}  // namespace pumice
