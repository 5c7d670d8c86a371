// A device's limits: lowering them, so that it stands in for a weaker one, and keeping to them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "gpu/capabilities.h"

namespace pumice::gpu {

struct Traits;

// `list` is as in PUMICE_LIMITS, such as "max_threads=256,cores=4". Throws Fault::Value.
void lower_limits(std::string_view list, Capabilities& capabilities, Traits& traits);

// Throws if a shader has more threads or shared memory than the device, which drivers do not check.
void check_fits(std::string_view name, std::span<const std::uint32_t> spirv,
                const Capabilities& capabilities);

}  // namespace pumice::gpu
