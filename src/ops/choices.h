// Random choices: of categories by their weights, and of permutations.
#pragma once

#include "graph/random.h"
#include "ops/registry.h"

namespace pumice::ops {

// `count` different int64 indices from each row of floating weights, along the last dim. Weights
// that are negative, not finite or all zero raise at the next synchronisation.
Value sample_distinct(const RandomKey& key, const Value& weights, std::int64_t count);

}  // namespace pumice::ops
