#include "graph/site.h"

#include <cstdlib>

namespace pumice::graph {
namespace {

// A position, as one digit for each mode. The last digit has no bound.
Ints digits(std::int64_t position, const Modes& modes) {
  Ints result;
  for (const Mode& mode : modes) {
    result.push_back(&mode == &modes.back() ? position : position % mode.size);
    position /= mode.size;
  }
  return result;
}

}  // namespace

void Site::split(std::int64_t dim, std::int64_t inner, Placement& outer) {
  const auto split_strides = [&](Strides& strides) {
    strides.insert(strides.begin() + dim, strides[dim] * inner);
  };
  for (Use& use : uses) split_strides(use.at.strides);
  split_strides(outer.strides);
  sizes.insert(sizes.begin() + dim, sizes[dim] / inner);
  sizes[dim + 1] = inner;
  origins.insert(origins.begin() + dim, std::int64_t{origins[dim]});
}

// Splits each dim that runs through more than one mode.
bool Site::refine(Placement& outer, const Modes& modes) {
  std::int64_t boundary = 1;
  for (std::size_t mode = 0; mode + 1 < modes.size(); ++mode) {
    boundary *= modes[mode].size;
    for (std::int64_t dim = rank() - 1; dim >= 0; --dim) {
      const std::int64_t step = std::abs(outer.strides[dim]);
      if (step >= boundary || (sizes[dim] - 1) * step < boundary) continue;
      if (boundary % step != 0 || sizes[dim] % (boundary / step) != 0) return false;
      split(dim, boundary / step, outer);
    }
  }
  return true;
}

std::optional<Placement> Site::compose(Placement outer, const Modes& modes, std::int64_t offset) {
  if (!refine(outer, modes)) return std::nullopt;

  Placement inner{Strides(sizes.size(), 0), offset};
  Ints lowest = digits(outer.offset, modes);
  Ints highest = lowest;
  for (std::size_t m = 0; m < modes.size(); ++m) inner.offset += lowest[m] * modes[m].stride;
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == 1) continue;
    const Ints step = digits(outer.strides[dim], modes);
    for (std::size_t m = 0; m < modes.size(); ++m) {
      inner.strides[dim] += step[m] * modes[m].stride;
      (step[m] < 0 ? lowest : highest)[m] += step[m] * (sizes[dim] - 1);
    }
  }
  // The result is linear only if no digit ever carries into the next.
  for (std::size_t m = 0; m + 1 < modes.size(); ++m) {
    if (lowest[m] < 0 || highest[m] >= modes[m].size) return std::nullopt;
  }
  return inner;
}

void Site::extend(const Shape& more, std::int64_t origin) {
  sizes.insert(sizes.end(), more.begin(), more.end());
  origins.resize(sizes.size(), origin);
  for (Use& use : uses) use.at.strides.resize(sizes.size(), 0);
}

void Site::reorder(const Dims& dims) {
  sizes = pick(sizes, dims);
  origins = pick(origins, dims);
  for (Use& use : uses) use.at.strides = pick(use.at.strides, dims);
}

Dims Site::still_dims(int use) const {
  Dims dims;
  for (std::int64_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] > 1 && uses[use].at.strides[dim] == 0) dims.push_back(dim);
  }
  return dims;
}

bool Site::covers(int use) const {
  const Layout moving =
      Layout{sizes, uses[use].at.strides}.permuted(other_dims(still_dims(use), rank()));
  return moving.is_dense() && moving.numel() == uses[use].node->layout.numel();
}

}  // namespace pumice::graph
