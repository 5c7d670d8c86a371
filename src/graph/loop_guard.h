// For drivers that silently end a thread's loops after 65,535 rounds in all.
//
// Once that count is spent, every later loop ends at once too. So a last loop of two rounds tells
// whether any was cut, and the next synchronisation raises an error in place of a wrong result.
#pragma once

#include "kernels/launch.h"

namespace pumice::graph {

// Planners must leave this many push constants free, as in kernels/prelude.glsl.
inline constexpr int kLoopGuardWords = 3;

void guard_loops(kernels::Launch& launch);

}  // namespace pumice::graph
