// The operators on floats that ExecuTorch and its Vulkan delegate add to ATen's.
#include "ops/call.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

Value clamped(const Value& x, const OptionalValue& least, const OptionalValue& most) {
  Value result = x;
  if (least) result = call("maximum", result, *least);
  return most ? call("minimum", result, *most) : result;
}

Value conv_with_clamp(const Value& input, const Value& weight, const OptionalValue& bias,
                      const Ints& stride, const Ints& padding, const Ints& dilation,
                      bool transposed, const Ints& output_padding, std::int64_t groups,
                      const OptionalValue& least, const OptionalValue& most) {
  return clamped(convolution(input, weight, bias, stride, padding, dilation, transposed,
                             output_padding, groups),
                 least, most);
}

Value conv_with_epilogue(const Value& input, const Value& weight, const OptionalValue& bias,
                         const Ints& stride, const Ints& padding, const Ints& dilation,
                         bool transposed, const Ints& output_padding, std::int64_t groups,
                         const OptionalValue& residual, const OptionalValue& residual_scale,
                         const std::string& residual_op, const Value& alpha,
                         const std::string& activation, const Value& a, const Value& b) {
  Value x = convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding,
                        groups);
  if (residual) {
    check(residual_op == "add" || residual_op == "sub" || residual_op == "mul", Fault::Unsupported,
          "the residual op {} is not known", residual_op);
    const Value other = residual_scale ? call("mul.Tensor", *residual, *residual_scale) : *residual;
    x = residual_op == "mul" ? call("mul.Tensor", x, other)
                             : call(residual_op + ".Tensor", x, other, alpha);
  }
  if (activation == "relu") return call("relu", x);
  if (activation == "clamp") return clamped(x, a, b);
  if (activation == "leaky_relu") return call("leaky_relu", x, a);
  check(activation == "none", Fault::Unsupported, "the activation {} is not known", activation);
  return x;
}

Value vulkan_rms_norm(const Value& x, const Value& weight, double eps) {
  return call("rms_norm", x, Ints{x.size(-1)}, weight, eps);
}

Value swiglu(const Value& gate, const Value& up) {
  const auto gated = [](const Expr& a, const Expr& b) { return a * sigmoid(a) * b; };
  return elementwise(promoted(Promote::OnlyFloat, {gate, up}), gated, gate, up);
}

Value attention(const Value& query, const Value& key, const Value& value, const OptionalValue& mask,
                std::optional<double> scale) {
  return call("scaled_dot_product_attention", query, key, value, mask, 0.0, false, scale, false);
}

// The x and y of each pixel of an image, as [height, width, 2] in float32.
Value pixel_places(const Value& image) {
  check(image.rank() >= 2, "needs at least 2 dims, got sizes {}", image.sizes());
  const Shape sizes{image.size(-2), image.size(-1), 2};
  const auto along = [&](int dim) { return coordinate(image.graph(), sizes, dim, DType::Int32); };
  const auto place = [](const Expr& y, const Expr& x, const Expr& axis) {
    return cast(where(axis == 0, x, y), DType::Float32);
  };
  return map(place, along(0), along(1), along(2));
}

Value grid_priors(const Value& image, std::int64_t stride, double offset) {
  const Value places = pixel_places(image);
  const Value centres = places + image.graph().number(offset, DType::Float32);
  return reshape(centres * stride, {places.numel() / 2, 2});
}

// Samples an image at each pixel plus its flow, which is [batch, 2, height, width] in pixels.
Value warp(const Value& image, const Value& flow) {
  check_floating(image);
  check(image.rank() == 4 && flow.sizes() == Shape{image.size(0), 2, image.size(2), image.size(3)},
        "a flow of sizes {} does not fit an image of sizes {}", flow.sizes(), image.sizes());
  Graph& graph = image.graph();
  const auto step = [&](int dim) {
    return graph.number(2.0 / std::max<double>(image.size(dim) - 1, 1), DType::Float32);
  };
  const auto from_corner = [](const Expr& place, const Expr& axis, const Expr& x, const Expr& y) {
    return place * where(axis == 0, x, y) - 1;
  };
  const Value places = pixel_places(image) + cast(permute(flow, {0, 2, 3, 1}), DType::Float32);
  const Value grid =
      map(from_corner, places, coordinate(graph, {2}, 0, DType::Int32), step(3), step(2));
  constexpr int kBilinear = 0;
  constexpr int kBorder = 1;
  return cast(call("grid_sampler_2d", cast(image, DType::Float32), grid, kBilinear, kBorder, true),
              image.dtype());
}

// Warps two images, and mixes them. The flow and the mask may be smaller than they are.
Value warp_blend(const Value& first, const Value& second, const Value& flow, const Value& mask) {
  check(first.rank() == 4 && flow.rank() == 4 && flow.size(1) == 4,
        "a flow of sizes {} does not fit images of sizes {}", flow.sizes(), first.sizes());
  const auto enlarged = [&](const Value& x) {
    return call("upsample_bilinear2d", cast(x, DType::Float32), Ints{first.size(2), first.size(3)},
                false, std::optional<double>(), std::optional<double>());
  };
  const auto ratio = [&](int dim) {
    return first.graph().number(static_cast<double>(first.size(dim)) / flow.size(dim),
                                DType::Float32);
  };
  const auto stretch = [](const Expr& shift, const Expr& channel, const Expr& x, const Expr& y) {
    return shift * where((channel & 1) == 0, x, y);
  };
  const Value channels = coordinate(first.graph(), {4, 1, 1}, 0, DType::Int32);
  const Value shifts = map(stretch, enlarged(flow), channels, ratio(3), ratio(2));
  const auto blend = [](const Expr& a, const Expr& b, const Expr& logit) {
    return minimum(maximum(a * sigmoid(logit) + b * (1 - sigmoid(logit)), 0), 1);
  };
  const auto warped = [&](const Value& image, int channel) {
    return warp(cast(image, DType::Float32), narrow(shifts, 1, channel, 2));
  };
  return cast(map(blend, warped(first, 0), warped(second, 2), enlarged(mask)), first.dtype());
}

// Unlike ATen's, its strides count in the elements of `self`, and not in a storage that it views.
Value as_strided_copy(const Value& self, const Shape& sizes, const Strides& strides,
                      std::optional<std::int64_t> offset) {
  const std::int64_t first = offset.value_or(0);
  check(sizes.size() == strides.size(), "sizes {} and strides {} differ in length", sizes, strides);
  if (Layout::contiguous(sizes).numel() == 0) return full(self.graph(), sizes, 0, self.dtype());
  // Counts down what is left after the first element, so that nothing can overflow.
  std::int64_t room = first >= 0 ? self.numel() - first - 1 : -1;
  for (std::size_t dim = 0; dim < sizes.size() && room >= 0; ++dim) {
    const std::int64_t steps = sizes[dim] - 1;
    const bool fits = steps == 0 || (0 <= strides[dim] && strides[dim] <= room / steps);
    room = fits ? room - steps * strides[dim] : -1;
  }
  check(room >= 0, "sizes {} and strides {} at {} pass the end of sizes {}", sizes, strides, first,
        self.sizes());
  const Value flat = contiguous(self);
  return copy(flat.with({sizes, strides, flat.layout.offset + first}), all_dims(std::ssize(sizes)));
}

void define_clamped_convolutions(Registry& ops) {
  const auto schema = [](std::string_view name, std::string_view rest) {
    return fmt::format(
        "et_vk::{}(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
        "SymInt[] dilation, {}) -> Tensor",
        name, rest);
  };
  const std::string general = "bool transposed, SymInt[] output_padding, SymInt groups";
  const std::string bounds = ", Scalar? output_min=None, Scalar? output_max=None";
  ops.define(schema("conv_with_clamp", general + bounds), conv_with_clamp);
  ops.define(
      schema("conv2d.with_epilogue",
             general + ", Tensor? residual, Tensor? residual_scale, str residual_op, "
                       "Scalar alpha, str activation, float activation_a, float activation_b"),
      conv_with_epilogue);
  ops.define(schema("conv2d_gemm", general), convolution);
  for (const std::string_view name : {"conv1d_dw", "conv1d_pw"}) {
    ops.define(schema(name, "SymInt groups" + bounds),
               [](const Value& input, const Value& weight, const OptionalValue& bias,
                  const Ints& stride, const Ints& padding, const Ints& dilation,
                  std::int64_t groups, const OptionalValue& least, const OptionalValue& most) {
                 return conv_with_clamp(input, weight, bias, stride, padding, dilation, false, {0},
                                        groups, least, most);
               });
  }
}

const Family kVulkan([](Registry& ops) {
  define_clamped_convolutions(ops);
  ops.define(
      "edge::as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? "
      "storage_offset=None) -> Tensor",
      as_strided_copy);
  ops.define("et_vk::rms_norm(Tensor x, Tensor weight, float eps) -> Tensor", vulkan_rms_norm);
  ops.define("et_vk::swiglu(Tensor gate, Tensor up) -> Tensor", swiglu);
  ops.define(
      "et_vk::sdpa(Tensor q, Tensor k, Tensor v, Tensor? attn_mask=None, float? scale=None) -> "
      "Tensor",
      attention);
  ops.define("et_vk::grid_priors(Tensor self, int stride, float offset) -> Tensor", grid_priors);
  ops.define("et_vk::warp(Tensor input, Tensor flow) -> Tensor", warp);
  ops.define("et_vk::warp_blend(Tensor img0, Tensor img1, Tensor flow, Tensor mask) -> Tensor",
             warp_blend);
});

}  // namespace
}  // namespace pumice::ops
