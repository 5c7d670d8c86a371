#include "graph/compact.h"

#include "graph/bounds.h"
#include "graph/builder.h"
#include "kernels/compact/compact.h"

namespace pumice::graph {
namespace {

// It reads the mask twice, many elements to a thread, so one that is computed is better stored.
class CompactPrimitive : public Primitive {
 public:
  void describe(Hasher& hasher) const override { hasher << "compact"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_compact(launches, inputs[0], inputs[1], outputs[0]);
  }
};

}  // namespace

Value compact(const Value& x, const Value& mask, std::int64_t count) {
  check_agreement({x.numel()}, {mask.numel()});
  if (mask.numel() == 0 || count == 0) return full(x.graph(), {count}, -1, x.dtype());
  return kernel(std::make_shared<CompactPrimitive>(), {mask, x}, x.dtype(),
                Layout::contiguous({count}));
}

}  // namespace pumice::graph
