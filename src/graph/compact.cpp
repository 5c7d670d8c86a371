#include "graph/compact.h"

#include "graph/builder.h"
#include "kernels/compact/compact.h"

namespace pumice::graph {
namespace {

class CompactPrimitive : public Primitive {
 public:
  bool fuses_inputs() const override { return true; }

  void describe(Hasher& hasher) const override { hasher << "compact"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_compact(launches, inputs[0], outputs[0]);
  }
};

}  // namespace

Value compact(const Value& mask, std::int64_t count) {
  if (mask.numel() == 0 || count == 0) return full(mask.graph(), {count}, -1, DType::Int32);
  return kernel(std::make_shared<CompactPrimitive>(), {mask}, DType::Int32,
                Layout::contiguous({count}));
}

}  // namespace pumice::graph
