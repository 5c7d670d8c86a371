// The lattice family: the forward recursion of connectionist temporal classification.
#pragma once

#include "kernels/body.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// The bodies have the logical dims [sequences, steps, states]. `scores` are float32 logarithms, and
// `skips` say whether a state can be reached from two states before it. The output is the logarithm
// of the total over all paths that reach each state at each step.
void plan_lattice(Launches& launches, const Body& scores, const Body& skips, const Body& output);

}  // namespace pumice::kernels
