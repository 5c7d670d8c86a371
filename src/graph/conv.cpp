#include "graph/conv.h"

#include <algorithm>
#include <utility>

#include "graph/builder.h"
#include "graph/matmul.h"

namespace pumice::graph {
namespace {

class Convolution final : public Primitive {
 public:
  explicit Convolution(ConvGeometry geometry) : geometry_(std::move(geometry)) {}

  void describe(Hasher& hasher) const override {
    hasher << "convolution" << geometry_.stride << geometry_.padding << geometry_.dilation
           << geometry_.transposed;
  }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_convolution(launches, {geometry_, inputs[0], inputs[1], outputs[0]});
  }

 private:
  ConvGeometry geometry_;
};

// Splits a dim into the group and the channel within it.
Layout grouped(Layout layout, std::int64_t dim, std::int64_t groups) {
  const std::int64_t channels = layout.sizes[dim] /= groups;
  layout.sizes.insert(layout.sizes.begin() + dim, groups);
  layout.strides.insert(layout.strides.begin() + dim, layout.strides[dim] * channels);
  return layout;
}

}  // namespace

Value convolve(const Value& image, const Value& weight, const ConvGeometry& geometry,
               std::int64_t groups, const Shape& sizes, const Dims& order) {
  const DType dtype = widened(image.dtype());
  if (image.numel() == 0) return copy(full(image.graph(), sizes, 0, dtype), order);
  const auto factor = [&](const Value& x, std::int64_t channel_dim) {
    const Value wide = as_factor(x);
    return wide.with(grouped(wide.layout, channel_dim, groups));
  };
  const Value filters = factor(weight, 0);
  const Layout layout = Layout::dense(sizes, order);
  return kernel(std::make_shared<Convolution>(geometry),
                {factor(image, 1), geometry.transposed ? transpose(filters, 1, 2) : filters}, dtype,
                grouped(layout, 1, groups))
      .with(layout);
}

Dims weight_order(const Shape& weight, std::int64_t groups, bool transposed) {
  const std::int64_t input_dim = transposed ? 0 : 1;
  const std::int64_t output_dim = 1 - input_dim;
  const Shape in_group{weight[0] / groups, weight[1]};
  Dims order = other_dims({0, 1}, std::ssize(weight));
  if (kernels::is_direct_convolution(groups, in_group[input_dim], in_group[output_dim])) {
    order.insert(order.end(), {1, 0});
  } else {
    order.insert(order.begin(), output_dim);
    order.push_back(input_dim);
  }
  return order;
}

}  // namespace pumice::graph
