// One pass over some checks, with some fast paths hidden.
//
// A device's features are fixed once it opens, so every round has a process of its own.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../json_text.h"
#include "base/error.h"
#include "checks.h"
#include "gpu/fast_paths.h"

namespace pumice::cli {

struct Round {
  struct Result {
    Finding finding;
    double microseconds = 0;
  };

  // Why the device did not open. There are then no results.
  std::optional<Error> refusal;
  json::object device;  // as `pumice devices` gives it
  std::uint64_t driver_digest = 0;
  std::vector<Result> results;  // in the order of the checks

  bool has_passed() const;
};

enum class Until : bool { End, Failure };

Round run_round(const std::string& device, const gpu::FastPaths& hidden,
                std::span<const Check> checks, Until until);

}  // namespace pumice::cli
