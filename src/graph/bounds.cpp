#include "graph/bounds.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace pumice::graph {
namespace {

void check_sizes(const Shape& sizes) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    check(size >= 0, "sizes must not be negative, got {}", sizes);
    check(!__builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count) &&
              count <= kMostElements,
          Fault::Unsupported, "sizes {} pass the limit of {} elements", sizes, kMostElements);
  }
}

// The lowest and the highest position so far, while those are inside an array.
struct Reach {
  std::int64_t lowest;
  std::int64_t highest;
  std::int64_t count;

  bool is_inside() const { return 0 <= lowest && highest < count; }

  bool extend(std::int64_t size, std::int64_t stride) {
    std::int64_t span = 0;
    std::int64_t& end = stride < 0 ? lowest : highest;
    return size > 0 && !__builtin_mul_overflow(size - 1, stride, &span) &&
           !__builtin_add_overflow(end, span, &end) && is_inside();
  }
};

void check_inside(const Layout& view, const Node& array, const Gather& indices = {}) {
  check_sizes(view.sizes);
  // Coordinates and numbers are not in memory.
  if (view.numel() == 0 || !is_in_memory(array)) return;
  Reach reach{view.offset, view.offset, array.layout.numel()};
  bool fits = reach.is_inside() && view.strides.size() == view.sizes.size();
  for (std::int64_t dim = 0; fits && dim < view.rank(); ++dim) {
    fits = reach.extend(view.sizes[dim], view.strides[dim]);
  }
  for (const auto& [size, stride] : indices.steps) fits = fits && reach.extend(size, stride);
  check(fits, "{}: sizes {} and strides {} at {}, in {} elements", kOutOfBounds, view.sizes,
        view.strides, view.offset, reach.count);
}

}  // namespace

void check_bounds(const Value& value) { check_inside(value.layout, *value.node); }

void check_bounds(const Node& node) {
  check_sizes(node.layout.sizes);
  for (const Value& input : node.inputs) check_bounds(input);
  if (const auto* gather = node.as<Gather>()) {
    check_inside(node.inputs[0].layout, *node.inputs[0].node, *gather);
  } else if (const auto* write = node.as<Write>()) {
    check_inside(write->region, *write->target);
  } else if (const auto* assemble = node.as<Assemble>()) {
    for (const Layout& region : assemble->regions) check_inside(region, node);
    check_inside(assemble->regions.back(), node, assemble->scatter);
  }
}

void check_pieces(std::int64_t count) {
  check(count <= kMostPieces, Fault::Unsupported, "{} pieces pass the limit of {}", count,
        kMostPieces);
}

void check_agreement(const Shape& sizes, const Shape& expected) {
  check(sizes == expected, "{}: sizes {} should be {}", kOutOfBounds, sizes, expected);
}

}  // namespace pumice::graph
