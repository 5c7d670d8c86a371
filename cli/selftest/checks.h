// What `pumice selftest` runs: each family of kernels, beside a reference in plain C++.
#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "trial.h"

namespace pumice::cli {

using Index = std::int64_t;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Check {
  std::string name;  // such as "matmul/float16"
  std::function<void(Trial&)> write;
};
using Checks = std::vector<Check>;

// Maps, reductions, scans, sorts and indexing.
Checks array_checks();
// Products, convolutions, pooling, attention and other layers.
Checks layer_checks();

// function(0) to function(count - 1).
Numbers tabulate(Index count, const auto& function) {
  Numbers values(count);
  for (Index i = 0; i < count; ++i) values[i] = static_cast<double>(function(i));
  return values;
}

double sum_of(Index count, const auto& function) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += function(i);
  return sum;
}

}  // namespace pumice::cli
