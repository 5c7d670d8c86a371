// The rearrangements that other lowerings use.
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

Value cat(const Values& tensors, std::int64_t dim);
// `pad` holds a pair for each dim, from the last. A negative amount crops.
Value constant_pad(const Value& self, const Ints& pad, const Value& value);

}  // namespace pumice::ops
