// Drivers crash if they are torn down while they work, so the process lets them finish first.
// What has not been submitted by then is dropped, since nothing will read its results.
#pragma once

#include <shared_mutex>

namespace pumice::gpu {

class Submitter;

// `submitter` must never be destroyed.
void finish_at_exit(Submitter& submitter);

// Throws Fault::Device once another thread has begun to exit.
void check_not_exiting();

// The same, and no thread gets on with exiting while the result lives.
[[nodiscard]] std::shared_lock<std::shared_mutex> hold_off_exit();

}  // namespace pumice::gpu
