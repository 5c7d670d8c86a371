#include "graph/scan.h"

#include "graph/builder.h"

namespace pumice::graph {
namespace {

class ScanPrimitive : public Primitive {
 public:
  ScanPrimitive(Scan scan, std::int64_t dim) : scan_(scan), dim_(dim) {}

  bool fuses_inputs() const override { return true; }
  bool runs_in_place() const override { return true; }

  void describe(Hasher& hasher) const override { hasher << "scan" << scan_ << dim_; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_scan(launches, scan_, dim_, inputs[0], outputs[0]);
  }

 private:
  Scan scan_;
  std::int64_t dim_;
};

}  // namespace

Value scan(Scan scan, const Value& x, std::int64_t dim) {
  if (x.numel() == 0 || x.size(dim) == 1) return copy(x, all_dims(x.rank()));
  return kernel(std::make_shared<ScanPrimitive>(scan, dim), {x}, x.dtype(),
                Layout::contiguous(x.sizes()));
}

}  // namespace pumice::graph
