// The map family: every store of a body, for each element. Copies, elementwise maths, fills and
// gathers are all maps.
#pragma once

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

void plan_map(Launches& launches, const Body& body);

}  // namespace pumice::kernels
