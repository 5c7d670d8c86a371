#include "base/layout.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace pumice {
namespace {

bool is_one_run(const Modes& modes) {
  return modes.empty() || (modes.size() == 1 && modes[0].stride == 1);
}

}  // namespace

Layout Layout::contiguous(const Shape& sizes) { return dense(sizes, all_dims(std::ssize(sizes))); }

Layout Layout::dense(const Shape& sizes, const Dims& order) {
  Layout layout{sizes, Strides(sizes.size())};
  std::int64_t stride = 1;
  for (const std::int64_t dim : std::views::reverse(order)) {
    layout.strides[dim] = stride;
    check(sizes[dim] >= 0, "sizes must not be negative, got {}", sizes);
    check(!__builtin_mul_overflow(stride, std::max<std::int64_t>(sizes[dim], 1), &stride),
          "sizes {} overflow the number of elements", sizes);
  }
  return layout;
}

std::int64_t Layout::begin() const {
  if (std::ranges::contains(sizes, 0)) return offset;
  std::int64_t lowest = offset;
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (strides[dim] < 0) lowest += (sizes[dim] - 1) * strides[dim];
  }
  return lowest;
}

std::int64_t Layout::end() const {
  if (std::ranges::contains(sizes, 0)) return offset;
  std::int64_t highest = offset;
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (strides[dim] > 0) highest += (sizes[dim] - 1) * strides[dim];
  }
  return highest + 1;
}

bool Layout::is_contiguous() const {
  return numel() == 0 || is_one_run(collapse(sizes, strides, all_dims(rank())));
}

bool Layout::is_dense() const {
  return numel() == 0 || is_one_run(collapse(sizes, strides, order()));
}

bool Layout::is_expanded() const {
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] == 0) return true;
  }
  return false;
}

Dims Layout::order() const {
  Dims dims = all_dims(rank());
  std::ranges::sort(dims, {}, [&](std::int64_t dim) { return std::pair(-strides[dim], dim); });
  return dims;
}

Layout Layout::permuted(const Dims& dims) const {
  return {pick(sizes, dims), pick(strides, dims), offset};
}

Layout Layout::expanded(const Shape& to) const {
  const std::int64_t added = std::ssize(to) - rank();
  check(added >= 0, "cannot expand {} to the fewer dims of {}", sizes, to);
  Layout result{to, Strides(to.size(), 0), offset};
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == to[added + dim]) {
      result.strides[added + dim] = strides[dim];
    } else {
      check(sizes[dim] == 1, "cannot expand {} to {}", sizes, to);
    }
  }
  return result;
}

std::optional<Layout> Layout::viewed(const Shape& to) const {
  Layout result = contiguous(to);
  result.offset = offset;
  if (numel() <= 1) return result;

  // Deal the new dims, innermost first, out of the runs of the old ones.
  const Modes modes = collapse(sizes, strides, all_dims(rank()));
  auto next = modes.begin();
  Mode rest = *next++;
  for (std::int64_t dim = result.rank() - 1; dim >= 0; --dim) {
    if (rest.size == 1 && to[dim] != 1) rest = *next++;
    if (rest.size % to[dim] != 0) return std::nullopt;
    result.strides[dim] = rest.stride;
    rest = {rest.size / to[dim], rest.stride * to[dim]};
  }
  return result;
}

Modes collapse(const Shape& sizes, const Strides& strides, const Dims& dims) {
  Modes modes;
  for (const std::int64_t dim : std::views::reverse(dims)) {
    if (sizes[dim] == 1) continue;
    if (!modes.empty() && modes.back().size * modes.back().stride == strides[dim]) {
      modes.back().size *= sizes[dim];
    } else {
      modes.push_back({sizes[dim], strides[dim]});
    }
  }
  return modes;
}

}  // namespace pumice
