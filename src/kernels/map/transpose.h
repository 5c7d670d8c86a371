// Maps that read an operand across the order in which they store, through a shared-memory tile.
#pragma once

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// Plans the map and returns true, if it has such an operand and is large enough to gain.
bool plan_transposing_map(Launches& launches, const Body& body);

}  // namespace pumice::kernels
