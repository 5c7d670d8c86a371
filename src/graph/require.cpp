#include "graph/require.h"

#include "gpu/complaints.h"
#include "graph/builder.h"
#include "kernels/words.h"

namespace pumice::graph {
namespace {

// index * stride, by a gather from 0, 1, 2, ... that loads nothing, but checks the index.
Value look_up(const Value& index, Gather::Step step, bool wraps) {
  const Value counting = coordinate(index.graph(), {1}, 0, DType::Int32);
  return gather(counting.with({index.sizes(), Strides(index.rank(), 0)}), {index}, {{step}, wraps});
}

}  // namespace

Value require(const Value& x, const Value& condition, const std::string& message) {
  const Value complaint = x.graph().number(gpu::complaint_index(message), DType::Int32);
  const auto unless = [](const Expr& holds, const Expr& index) { return where(holds, 0, index); };
  const Value zero = look_up(map(unless, condition, complaint), {gpu::kComplaintSize, 0}, false);
  // Reading the lookup keeps it in the kernel.
  return map([](const Expr& a, const Expr& b) { return where(b == 0, a, a); }, x, zero);
}

Value checked_index(const Value& index, std::int64_t size, bool wraps) {
  kernels::check_addressable(size, INT32_MAX);
  // A bad index looks up 0, and so does no good one but the first.
  const auto or_none = [wraps](const Expr& given, const Expr& found, const Expr& bound) {
    const Expr is_first = wraps ? (given == 0) | (given == -bound) : given == 0;
    return where((found > 0) | is_first, found, -1);
  };
  return map(or_none, index, look_up(index, {size, 1}, wraps),
             index.graph().number(size, index.dtype()));
}

}  // namespace pumice::graph
