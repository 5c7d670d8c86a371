#include "gpu/fork.h"

#include "base/error.h"
#include "base/system.h"

namespace pumice::gpu {
namespace {

bool forked = false;

}  // namespace

void watch_for_forks() {
  call_after_fork([] { forked = true; });
}

bool is_forked() { return forked; }

void check_not_forked() {
  check(!forked, Fault::Device,
        "Vulkan cannot be used in a process forked after it started: use the 'spawn' start method");
}

}  // namespace pumice::gpu
