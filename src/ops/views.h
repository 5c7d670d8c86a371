// The view operators that other lowerings use, with PyTorch's checks.
#pragma once

#include <optional>

#include "ops/registry.h"

namespace pumice::ops {

// Works out a size of -1, and refuses sizes that do not hold `count` elements.
Shape infer_sizes(Shape sizes, std::int64_t count);

// Bounds may be negative, missing or out of range, as in Python.
Value slice(const Value& self, std::int64_t dim, std::optional<std::int64_t> start,
            std::optional<std::int64_t> end, std::int64_t step);

Value select_checked(const Value& self, std::int64_t dim, std::int64_t index);

Value diagonal(const Value& self, std::int64_t offset, std::int64_t dim1, std::int64_t dim2);

}  // namespace pumice::ops
