// The environment variables that configure Pumice.
#pragma once

#include <string_view>

namespace pumice {

// A variable's value, or an empty string.
std::string_view setting(const char* name);

// Whether PUMICE_DISABLE, a list with commas between, names this feature or pass.
bool is_disabled(std::string_view name);

}  // namespace pumice
