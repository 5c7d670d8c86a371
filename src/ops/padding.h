// Padding that repeats a tensor's own elements.
#pragma once

#include <cstdint>

#include "ops/registry.h"

namespace pumice::ops {

enum class Border : std::uint8_t { Reflect, Replicate, Wrap };

// `pad` holds a pair for each spatial dim, from the last. A negative amount crops.
Value border_pad(Border border, const Value& self, const Ints& pad);

}  // namespace pumice::ops
