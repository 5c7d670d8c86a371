// A child process inherits Vulkan's state but not the threads behind it, so any use would hang.
#pragma once

namespace pumice::gpu {

// From now on, children are marked as forked.
void watch_for_forks();

bool is_forked();

// Throws Fault::Device in a marked child.
void check_not_forked();

}  // namespace pumice::gpu
