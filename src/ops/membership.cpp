// Whether elements occur in a set.
#include "ops/promotion.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

// Comparing every pair suits the few end tokens of text generation. Large sets need a sort.
constexpr std::int64_t kMostTestElements = 1024;

Value isin(const Value& elements, const Value& test_elements, Unused /*assume_unique*/,
           bool invert) {
  check(elements.dtype() != DType::Bool && test_elements.dtype() != DType::Bool,
        "cannot take bool tensors");
  check(test_elements.numel() <= kMostTestElements, Fault::Unsupported,
        "there are over {} test elements", kMostTestElements);
  const DType dtype = result_type({elements, test_elements});
  const Value left = unsqueeze(widen(cast(elements, dtype)), elements.rank());
  const Value right = reshape(widen(cast(test_elements, dtype)), {test_elements.numel()});
  const Value found =
      reduce(Reduction::Max, map(std::equal_to(), left, right), {elements.rank()}, false);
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
