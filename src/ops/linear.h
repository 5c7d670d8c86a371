// Products of tensors of any rank.
#pragma once

#include <optional>

#include "ops/registry.h"

namespace pumice::ops {

Value linear(const Value& input, const Value& weight, const std::optional<Value>& bias);

}  // namespace pumice::ops
