// What the norms and their gradients share.
#pragma once

#include <optional>
#include <string_view>

#include "ops/registry.h"

namespace pumice::ops {

// A weight, a bias or a statistic: widened, and viewed with sizes that broadcast to the input.
std::optional<Value> norm_parameter(std::string_view name, const std::optional<Value>& given,
                                    const Value& input, const Shape& sizes);

// The input's last dims, which must have these sizes.
Dims normalized_dims(const Value& input, const Shape& shape);

// [batch, groups, channels of a group, area].
Shape grouped_sizes(const Value& input, std::int64_t batch, std::int64_t channels,
                    std::int64_t area, std::int64_t groups);

// [1, channels, 1, ...].
Shape per_channel_sizes(const Value& input);

Value inverse_deviation(const Value& variance, double eps);

}  // namespace pumice::ops
