// Drivers crash if they are torn down with work in flight, so the process finishes it first.
#pragma once

namespace pumice::gpu {

class Submitter;

// `submitter` must never be destroyed.
void finish_at_exit(Submitter& submitter);

}  // namespace pumice::gpu
