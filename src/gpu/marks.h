// Points in a device's stream, which the host can wait for and the GPU can time.
#pragma once

#include <cstdint>
#include <memory>

namespace pumice::gpu {

class Device;

// Its times are known once it has been waited for.
struct Mark {
  enum class Timing : std::uint8_t { None, Clock, Busy };

  std::uint64_t batch = 0;
  double clock_us = 0;  // with Timing::Clock: the GPU's time
  double busy_us = 0;   // with either: the total time of the timed commands so far
};

// Marks the end of the work so far.
std::shared_ptr<const Mark> add_mark(Device& device, Mark::Timing timing);
bool has_reached(Device& device, const Mark& mark);
void wait_for(Device& device, const Mark& mark);

// From now on, times each command that is added while `when` gives true on the adding thread.
void time_commands(Device& device, bool (*when)());

}  // namespace pumice::gpu
