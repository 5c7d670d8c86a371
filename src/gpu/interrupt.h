// Lets Ctrl-C end a long wait for the GPU, in a program that handles signals itself.
#pragma once

#include "base/error.h"

namespace pumice::gpu {

// The work that was waited for stays queued, and the device stays usable.
struct Interrupted : Error {
  Interrupted() : Error(Fault::Runtime, "the wait for the GPU was interrupted") {}
};

// From now on, a thread in a long wait asks `wants_to_stop` every few hundredths of a second.
void watch_for_interrupts(bool (*wants_to_stop)());

void throw_if_interrupted();

}  // namespace pumice::gpu
