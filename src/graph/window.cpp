#include "graph/window.h"

#include "graph/builder.h"

namespace pumice::graph {
namespace {

class WindowPrimitive : public Primitive {
 public:
  WindowPrimitive(Pool pool, Windows windows) : pool_(pool), windows_(std::move(windows)) {}

  void describe(Hasher& hasher) const override {
    hasher << "window" << pool_;
    for (const auto& [size, stride, padding, dilation, excess] : windows_) {
      hasher << size << stride << padding << dilation << excess;
    }
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    const auto if_read = [&](std::size_t i) {
      return i < outputs.size() && !outputs[i].stores.empty() ? &outputs[i] : nullptr;
    };
    kernels::plan_window(launches, pool_, windows_, inputs[0], if_read(0), if_read(1));
  }

 private:
  Pool pool_;
  Windows windows_;
};

}  // namespace

Values pool(Pool pool, const Value& x, const Windows& windows, const Layout& layout) {
  const auto primitive = std::make_shared<WindowPrimitive>(pool, windows);
  const Value values = kernel(primitive, {x}, widened(x.dtype()), layout);
  if (pool != Pool::Max) return {values};
  return {values, extra_output(values, DType::Int64, layout)};
}

}  // namespace pumice::graph
