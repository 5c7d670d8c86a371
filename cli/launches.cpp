#include "launches.h"

#include <fmt/ranges.h>

namespace pumice::cli {

std::string ops_text(const Launch& launch) { return fmt::to_string(fmt::join(launch.ops, ", ")); }

json::object to_json(const Launch& launch) {
  return {{"kernel", launch.kernel},
          {"ops", json_list(launch.ops)},
          {"workgroups", launch.workgroups},
          {"bytes", launch.bytes}};
}

}  // namespace pumice::cli
