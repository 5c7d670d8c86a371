#include "gpu/marks.h"

#include "gpu/device.h"
#include "gpu/fork.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

Submitter& submitter_of(const Device& device) {
  check_not_forked();
  return *device.context().submitter;
}

}  // namespace

std::shared_ptr<const Mark> add_mark(Device& device, Mark::Timing timing) {
  return submitter_of(device).mark(timing);
}

bool has_reached(Device& device, const Mark& mark) {
  return submitter_of(device).has_finished(mark.batch);
}

void wait_for(Device& device, const Mark& mark) {
  submitter_of(device).catch_up(mark.batch);
  submitter_of(device).wait(mark.batch);
}

void time_commands(Device& device, bool (*when)()) { submitter_of(device).is_timed = when; }

}  // namespace pumice::gpu
