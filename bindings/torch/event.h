// A mark in a device's stream, for torch.Event and the profiler.
#pragma once

#include <memory>

#include "device.h"
#include "errors.h"
#include "gpu/marks.h"

namespace pumice::aten {

class Event {
 public:
  Event(int device, gpu::Mark::Timing timing)
      : device_(device),
        mark_(translate_errors([&] { return gpu::add_mark(open_device(device), timing); })) {}

  int device() const { return device_; }

  bool is_done() const {
    return translate_errors([&] { return gpu::has_reached(open_device(device_), *mark_); });
  }

  const gpu::Mark& wait() const {
    translate_errors([&] { gpu::wait_for(open_device(device_), *mark_); });
    return *mark_;
  }

 private:
  int device_;
  std::shared_ptr<const gpu::Mark> mark_;
};

}  // namespace pumice::aten
