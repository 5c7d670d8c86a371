// Where a tensor's elements lie in a flat array.
#pragma once

#include <optional>

#include "base/shape.h"

namespace pumice {

// Element (i, j, ...) lies at offset + i * strides[0] + j * strides[1] + ...
struct Layout {
  Shape sizes;
  Strides strides;
  std::int64_t offset = 0;

  // Row-major, with no gaps.
  static Layout contiguous(const Shape& sizes);
  // With no gaps, and dims nested in `order`, outermost first.
  static Layout dense(const Shape& sizes, const Dims& order);

  std::int64_t rank() const { return std::ssize(sizes); }
  std::int64_t numel() const { return pumice::numel(sizes); }

  // The lowest position, and one past the highest. Equal for an empty tensor.
  std::int64_t begin() const;
  std::int64_t end() const;

  bool is_contiguous() const;
  // Whether some order of the dims is contiguous: no gaps and no element twice.
  bool is_dense() const;
  // Whether a dim repeats one element, as `expand` makes it do.
  bool is_expanded() const;

  // The dims by falling stride. Ties keep their order.
  Dims order() const;

  Layout permuted(const Dims& dims) const;
  Layout expanded(const Shape& to) const;
  // The same elements in row-major order under other sizes, if strides can express that.
  std::optional<Layout> viewed(const Shape& to) const;

  bool operator==(const Layout&) const = default;
};

// A run of elements at a constant stride.
struct Mode {
  std::int64_t size;
  std::int64_t stride;
};
using Modes = SmallVector<Mode>;

// The fewest modes that walk `dims` (outermost first) in row-major order. Innermost first.
Modes collapse(const Shape& sizes, const Strides& strides, const Dims& dims);

}  // namespace pumice
