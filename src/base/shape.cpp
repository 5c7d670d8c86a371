#include "base/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace pumice {

std::int64_t numel(const Shape& sizes) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    check(!__builtin_mul_overflow(count, size, &count), "sizes {} overflow the number of elements",
          sizes);
  }
  return count;
}

std::int64_t wrap_dim(std::int64_t dim, std::int64_t rank) {
  const std::int64_t limit = std::max<std::int64_t>(rank, 1);
  check(-limit <= dim && dim < limit, Fault::Index,
        "Dimension out of range (expected to be in range of [{}, {}], but got {})", -limit,
        limit - 1, dim);
  return dim < 0 ? dim + limit : dim;
}

Dims wrap_dims(const Dims& dims, std::int64_t rank) {
  Dims wrapped;
  for (const std::int64_t dim : dims) wrapped.push_back(wrap_dim(dim, rank));
  std::ranges::sort(wrapped);
  check(std::ranges::adjacent_find(wrapped) == wrapped.end(),
        "a dim appears multiple times in the list of dims {}", dims);
  return wrapped;
}

Dims all_dims(std::int64_t rank) {
  Dims dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Dims other_dims(const Dims& dims, std::int64_t rank) {
  Dims others;
  for (std::int64_t dim = 0; dim < rank; ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) others.push_back(dim);
  }
  return others;
}

Ints pick(const Ints& values, const Dims& dims) {
  Ints picked;
  for (const std::int64_t dim : dims) picked.push_back(values[dim]);
  return picked;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const bool a_longer = a.size() >= b.size();
  Shape result = a_longer ? a : b;
  const Shape& shorter = a_longer ? b : a;
  auto size = result.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    check(*size == other || *size == 1 || other == 1, "sizes {} and {} do not broadcast", a, b);
    if (*size == 1) *size = other;
    ++size;
  }
  return result;
}

}  // namespace pumice

fmt::appender fmt::formatter<pumice::Ints>::format(const pumice::Ints& values,
                                                   fmt::format_context& context) const {
  std::string text;
  for (const std::int64_t value : values) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  }
  return fmt::formatter<fmt::string_view>::format("[" + text + "]", context);
}
