#include "graph/segments.h"

#include "kernels/segments/segments.h"

namespace pumice::graph {
namespace {

class SegmentPrimitive : public Primitive {
 public:
  explicit SegmentPrimitive(const kernels::Segments& segments) : segments_(segments) {}

  bool fuses_inputs() const override { return true; }

  void describe(Hasher& hasher) const override {
    hasher << "segments" << segments_.reduction << segments_.dim << segments_.rank;
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_segments(launches, segments_, inputs[0], inputs[1], inputs[2], inputs[3],
                           outputs[0]);
  }

 private:
  kernels::Segments segments_;
};

}  // namespace

Value reduce_stretches(Reduction reduction, const Value& x, std::int64_t dim,
                       const Stretches& stretches) {
  Shape sizes = x.sizes();
  sizes[dim] = stretches.starts.size(-1);
  if (x.numel() == 0) return full(x.graph(), sizes, identity(reduction, x.dtype()), x.dtype());
  const auto spread = [&](const Value& list) {
    Shape own = pick(sizes, all_dims(dim));
    own.push_back(list.size(-1));
    return expand(list, own);
  };
  return kernel(std::make_shared<SegmentPrimitive>(kernels::Segments{reduction, dim, x.rank()}),
                {x, spread(stretches.keys), spread(stretches.starts), spread(stretches.ends)},
                x.dtype(), Layout::contiguous(sizes));
}

}  // namespace pumice::graph
