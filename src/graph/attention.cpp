#include "graph/attention.h"

#include <algorithm>

#include "base/error.h"
#include "graph/builder.h"
#include "kernels/attention/attention.h"
#include "kernels/attention/tiling.h"

namespace pumice::graph {
namespace {

class Attention final : public Primitive {
 public:
  Attention(double scale, bool causal) : scale_(scale), causal_(causal) {}

  void describe(Hasher& hasher) const override {
    hasher << "attention" << std::bit_cast<std::uint64_t>(scale_) << causal_;
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    const kernels::Body* mask = inputs.size() > 3 ? &inputs[3] : nullptr;
    kernels::plan_attention(launches,
                            {inputs[0], inputs[1], inputs[2], mask, outputs[0], scale_, causal_});
  }

 private:
  double scale_;
  bool causal_;
};

}  // namespace

Value attention(const Value& query, const Value& key, const Value& value,
                const std::optional<Value>& mask, double scale, bool causal, const Dims& order) {
  check(query.dtype() != DType::Float64, Fault::Unsupported, "float64 attention has no kernel");
  const std::int64_t head = std::max(key.size(-1), value.size(-1));
  check(head <= kernels::kLargestHead, Fault::Unsupported,
        "a head of size {} is past the kernel's limit of {}", head, kernels::kLargestHead);

  Values inputs{query, key, value};
  if (mask) inputs.push_back(*mask);
  Shape sizes = query.sizes();
  sizes.back() = value.size(-1);
  return kernel(std::make_shared<Attention>(scale, causal), inputs, DType::Float32,
                Layout::dense(sizes, order));
}

}  // namespace pumice::graph
