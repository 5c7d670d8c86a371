// What the reducing operators share: lists of dims, and the first two moments.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/registry.h"

namespace pumice::ops {

// The dims to reduce, wrapped and ascending. No list, or an empty one, means all of them.
Dims reduced_dims(const Value& x, const std::optional<Ints>& dims);

// How many elements go into each result.
std::int64_t reduced_count(const Value& x, const Dims& dims);

// The result of a reduction with keepdim, without the reduced dims unless `keepdim` is set.
Value squeezed(const Value& result, const Dims& dims, bool keepdim);

void check_floating(const Value& x, Fault fault = Fault::NotImplemented);

// Of a value of a widened dtype, with the reduced dims kept.
struct Moments {
  Value mean;
  Value deviations;  // of each element from the mean
  Value squares;     // the sum of the squared deviations
};

// Takes two passes, because E[x^2] - E[x]^2 cancels when the mean is large.
Moments moments(const Value& x, const Dims& dims);

}  // namespace pumice::ops
