// Whether elements occur in a set.
#include "graph/sort.h"
#include "ops/indices.h"
#include "ops/promotion.h"

namespace pumice::ops {
namespace {

// Comparing every pair suits the few end tokens of text generation.
constexpr std::int64_t kMostUnsorted = 64;

Value is_among(const Value& x, const Value& set) {
  if (set.numel() <= kMostUnsorted) {
    return reduce(Reduction::Max, map(std::equal_to(), unsqueeze(x, 1), set), {1}, false);
  }
  // Leaving the last one out of the search keeps every place in range.
  const Value sorted = sort(set, {0, set.numel()}).values;
  const Value places = search(searchable(narrow(sorted, 0, 0, set.numel() - 1)), x, Side::Left);
  return map(std::equal_to(), x, take_at(sorted, Places::along(0, places)));
}

Value isin(const Value& elements, const Value& test_elements, Unused /*assume_unique*/,
           bool invert) {
  check(elements.dtype() != DType::Bool && test_elements.dtype() != DType::Bool,
        "cannot take bool tensors");
  const DType dtype = result_type({elements, test_elements});
  const auto as_list = [dtype](const Value& x) { return flattened(widen(cast(x, dtype))); };
  const Value found =
      reshape(is_among(as_list(elements), as_list(test_elements)), elements.sizes());
  return invert ? map(std::bit_not(), found) : found;
}

const Family kMembership([](Registry& ops) {
  for (const char* head : {"Tensor_Tensor(Tensor elements, Tensor test_elements",
                           "Tensor_Scalar(Tensor elements, Scalar test_element",
                           "Scalar_Tensor(Scalar element, Tensor test_elements"}) {
    ops.define(
        fmt::format("isin.{}, *, bool assume_unique=False, bool invert=False) -> Tensor", head),
        isin);
  }
});

}  // namespace
}  // namespace pumice::ops
