// PyTorch's memory formats, as orders of dims.
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

// Dim 1 innermost.
Dims channels_last_order(std::int64_t rank);

// Whether Tensor.suggest_memory_format() gives a channels-last format.
bool is_channels_last(const Layout& layout);

// The order of dims in a format other than Preserve.
Dims order_of(MemoryFormat format, std::int64_t rank);

// A copy in a memory format. Preserve keeps the order of the dims.
Value copy_as(const Value& x, MemoryFormat format);

// Channels-last if the input's strides suggest it, and otherwise row-major.
Value in_format_of(const Value& input, const Value& result);

}  // namespace pumice::ops
