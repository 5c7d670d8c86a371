#include "graph/lattice.h"

#include "graph/builder.h"
#include "kernels/lattice/lattice.h"

namespace pumice::graph {
namespace {

class LatticePrimitive : public Primitive {
 public:
  void describe(Hasher& hasher) const override { hasher << "lattice"; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_lattice(launches, inputs[0], inputs[1], outputs[0]);
  }
};

}  // namespace

Value path_totals(const Value& scores, const Value& skips) {
  return kernel(std::make_shared<LatticePrimitive>(), {scores, expand(skips, scores.sizes())},
                DType::Float32, Layout::contiguous(scores.sizes()));
}

}  // namespace pumice::graph
