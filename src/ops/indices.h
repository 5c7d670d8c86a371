// Turns PyTorch's ways to give indices into places, with its checks.
#pragma once

#include <optional>
#include <vector>

#include "graph/places.h"
#include "ops/registry.h"

namespace pumice::ops {

// x[i, :, mask], with None for each colon.
using IndexList = std::vector<std::optional<Value>>;

void check_index_dtype(const Value& index, Fault fault = Fault::Runtime);

inline Value at_least_1d(const Value& x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }
inline Value flattened(const Value& x) { return reshape(x, {x.numel()}); }

// A mask's count of true elements is read back.
Places listed_places(const Value& self, const IndexList& list);

// If the list is one mask among colons: the dim at which it starts.
std::optional<std::int64_t> lone_mask(const Value& self, const IndexList& list);

// Of at_least_1d(self), as in gather and scatter. `dim` is wrapped.
Places places_along(const Value& self, std::int64_t dim, const Value& index);

// Whole slices of at_least_1d(self), as in index_select. `dim` is wrapped.
Places slices_at(const Value& self, std::int64_t dim, const Value& index, bool wraps = false);

}  // namespace pumice::ops
