// Sizes, strides and lists of dimensions, and the arithmetic on them.
#pragma once

#include <fmt/format.h>

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>

namespace pumice {

template <class T, std::size_t N = 6>
using SmallVector = boost::container::small_vector<T, N>;

using Ints = SmallVector<std::int64_t>;
using Shape = Ints;
using Strides = Ints;  // in elements
using Dims = Ints;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

std::int64_t numel(const Shape& sizes);

// Counts a negative dim from the end. As in PyTorch, a 0-d tensor accepts dims 0 and -1.
std::int64_t wrap_dim(std::int64_t dim, std::int64_t rank);

// Wraps each dim, refuses repeats, and sorts.
Dims wrap_dims(const Dims& dims, std::int64_t rank);

// 0, 1, ..., rank - 1.
Dims all_dims(std::int64_t rank);

// The dims of a tensor of this rank that `dims` leaves out, ascending.
Dims other_dims(const Dims& dims, std::int64_t rank);

// values[dims[0]], values[dims[1]], ...
Ints pick(const Ints& values, const Dims& dims);

Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace pumice

// Prints as [2, 3].
template <>
struct fmt::formatter<pumice::Ints> : fmt::formatter<fmt::string_view> {
  fmt::appender format(const pumice::Ints& values, fmt::format_context& context) const;
};
