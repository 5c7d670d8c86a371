// What the losses share: the `reduction` argument, forward and backward.
#pragma once

#include <cstdint>

#include "ops/registry.h"

namespace pumice::ops {

// In PyTorch's order.
enum class LossReduction : std::uint8_t { None, Mean, Sum };

// Reduces the loss of each element, and rounds it to `dtype`.
Value reduced_loss(const Value& losses, LossReduction reduction, DType dtype);

// The gradient that reaches each of `count` losses, widened.
Value loss_gradient(const Value& grad, LossReduction reduction, std::int64_t count);

}  // namespace pumice::ops
