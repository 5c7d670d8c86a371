// Orders launches so that independent ones are neighbours, and share one barrier.
#pragma once

#include "kernels/launch.h"

namespace pumice::graph {

// Sorts the launches into waves, within which none depends on another.
void schedule(kernels::Launches& launches);

}  // namespace pumice::graph
