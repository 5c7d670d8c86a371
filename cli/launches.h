// How `inspect` and `bench` describe a launch.
#pragma once

#include <string>

#include "json_text.h"
#include "runtime/executable.h"

namespace pumice::cli {

using Launch = runtime::Report::Launch;

// The ops fused into it, such as "linear, relu".
std::string ops_text(const Launch& launch);

// Without its times.
json::object to_json(const Launch& launch);

}  // namespace pumice::cli
