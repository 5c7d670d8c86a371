// Which of a machine's devices to use, and in what order.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "gpu/device.h"

namespace pumice::gpu {

// Best first.
enum class DeviceKind : std::uint8_t { Discrete, Integrated, Other, Software };

// A device as a driver lists it.
struct Candidate {
  DeviceInfo info;
  DeviceKind kind;
  std::array<std::uint8_t, 16> uuid;
  bool meets_baseline;
};

// Positions in `candidates`. An empty `selection` gives every GPU, best first. Otherwise it lists,
// with commas between, ranks or parts of names. Throws Fault::Device rather than return nothing.
std::vector<std::size_t> choose_devices(const std::vector<Candidate>& candidates,
                                        std::string_view selection);

}  // namespace pumice::gpu
