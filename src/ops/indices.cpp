#include "ops/indices.h"

#include <algorithm>

#include "ops/nonzero.h"

namespace pumice::ops {
namespace {

bool is_mask(const std::optional<Value>& entry) { return entry && entry->dtype() <= DType::UInt8; }

// The dims of `self` that the list indexes.
Dims indexed_dims(const Value& self, const IndexList& list) {
  Dims dims;
  for (std::int64_t dim = 0; const std::optional<Value>& entry : list) {
    const std::int64_t covered = is_mask(entry) ? entry->rank() : 1;
    check(covered > 0, Fault::Unsupported, "the mask has no dims");
    check(dim + covered <= self.rank(), Fault::Index, "too many indices for sizes {}",
          self.sizes());
    if (is_mask(entry)) {
      check(std::equal(entry->sizes().begin(), entry->sizes().end(), self.sizes().begin() + dim),
            Fault::Index, "a mask of sizes {} does not fit sizes {} at dim {}", entry->sizes(),
            self.sizes(), dim);
    } else if (entry) {
      check_index_dtype(*entry, Fault::Index);
    }
    for (std::int64_t i = 0; entry && i < covered; ++i) dims.push_back(dim + i);
    dim += covered;
  }
  check(!dims.empty(), "needs at least one index");
  return dims;
}

// What the masks' counts of true elements broadcast to. A lowering can read back only one number.
std::int64_t common_count(const Values& counts) {
  const auto broadcast = [](const Expr& a, const Expr& b) {
    return where(a == 1, b, where((b == 1) | (a == b), a, -1));
  };
  Value common = counts[0];
  for (std::size_t i = 1; i < counts.size(); ++i) common = map(broadcast, common, counts[i]);
  const std::int64_t count = common.graph().read_back(common).to_int();
  check(count >= 0, Fault::Index, "the masks have different numbers of true elements");
  return count;
}

Values to_indices(const IndexList& list) {
  Values counts;
  for (const std::optional<Value>& entry : list) {
    if (is_mask(entry)) counts.push_back(count_true(*entry));
  }
  const std::int64_t count = counts.empty() ? 0 : common_count(counts);
  Values indices;
  for (const std::optional<Value>& entry : list) {
    if (!entry) continue;
    if (!is_mask(entry)) {
      indices.push_back(*entry);
      continue;
    }
    Value positions = true_positions(*entry, count);
    if (counts.size() > 1 && count > 1) {
      const auto repeat_lone = [](const Expr& own, const Expr& first) {
        return maximum(own, first);
      };
      positions = map(repeat_lone, positions, narrow(positions, 0, 0, 1));
    }
    for (const Value& index : coordinates_of(positions, entry->sizes())) indices.push_back(index);
  }
  return indices;
}

}  // namespace

void check_index_dtype(const Value& index, Fault fault) {
  check(index.dtype() == DType::Int64 || index.dtype() == DType::Int32, fault,
        "indices must be int32 or int64, got {}", index.dtype());
}

Places listed_places(const Value& self, const IndexList& list) {
  const Dims dims = indexed_dims(self, list);
  const Values indices = to_indices(list);
  // As in NumPy, indices that are not neighbours put their dims first.
  const bool are_neighbours = dims.back() - dims.front() + 1 == std::ssize(dims);
  try {
    return Places::across(self.sizes(), dims, indices, are_neighbours ? dims.front() : 0, true);
  } catch (const Error& error) {
    fail(Fault::Index, "{}", error.what());
  }
}

std::optional<std::int64_t> lone_mask(const Value& self, const IndexList& list) {
  const auto is_given = [](const std::optional<Value>& entry) { return entry.has_value(); };
  if (std::ranges::count_if(list, is_given) != 1 || std::ranges::none_of(list, is_mask)) return {};
  return indexed_dims(self, list).front();
}

Places places_along(const Value& self, std::int64_t dim, const Value& index) {
  check_index_dtype(index);
  const Shape array = at_least_1d(self).sizes();
  const Places places = Places::along(dim, at_least_1d(index));
  check(places.sizes.size() == array.size(), "the index {} and the input {} differ in rank",
        index.sizes(), self.sizes());
  for (const std::int64_t other : other_dims({dim}, std::ssize(array))) {
    check(places.sizes[other] <= array[other], "the index {} passes the input {} in dim {}",
          index.sizes(), self.sizes(), other);
  }
  return places;
}

Places slices_at(const Value& self, std::int64_t dim, const Value& index, bool wraps) {
  check(index.rank() <= 1, Fault::Index, "the index must be a vector, got sizes {}", index.sizes());
  check_index_dtype(index);
  return Places::across(at_least_1d(self).sizes(), {dim}, {at_least_1d(index)}, dim, wraps);
}

}  // namespace pumice::ops
