// What the losses share: the `reduction` argument, forward and backward.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/registry.h"

namespace pumice::ops {

// In PyTorch's order.
enum class LossReduction : std::uint8_t { None, Mean, Sum };

// Reduces the loss of each element, and rounds it to `dtype`.
Value reduced_loss(const Value& losses, LossReduction reduction, DType dtype);

// The gradient that reaches each of `count` losses, widened.
Value loss_gradient(const Value& grad, LossReduction reduction, std::int64_t count);

// The sums along a dim of what nll_loss_backward has just given, if `grad` is that. Each is a
// single element, so cross entropy's gradient needs no reduction.
std::optional<Value> sums_of_nll_gradient(const Value& grad, std::int64_t dim);

}  // namespace pumice::ops
