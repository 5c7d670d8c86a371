#include "gpu/interrupt.h"

#include <atomic>

namespace pumice::gpu {
namespace {

std::atomic<bool (*)()> watcher = nullptr;

}  // namespace

void watch_for_interrupts(bool (*wants_to_stop)()) { watcher = wants_to_stop; }

void throw_if_interrupted() {
  if (const auto wants_to_stop = watcher.load(); wants_to_stop != nullptr && wants_to_stop()) {
    throw Interrupted();
  }
}

}  // namespace pumice::gpu
