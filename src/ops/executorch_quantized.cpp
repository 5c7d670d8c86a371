// The quantized operators of ExecuTorch's Vulkan delegate.
//
// In their names, q8ta is an input with 8 bits and one scale, dq8ca one with a scale for each row,
// q8csw a weight with 8 bits and a scale for each channel, and q4gsw one with 4 bits in groups. The
// export pads rows of weights, scales and biases, so each is cut back to the size that it serves.
#include "ops/affine.h"
#include "ops/call.h"
#include "ops/convolution.h"
#include "ops/quantized.h"
#include "ops/rearrange.h"

namespace pumice::ops {
namespace {

using Int = std::int64_t;
using OptionalValue = std::optional<Value>;

// The first `count` along the last dim.
Value unpadded(const Value& x, Int count) {
  check(x.rank() > 0 && 0 <= count && count <= x.size(-1), "needs rows of {}, got sizes {}", count,
        x.sizes());
  return narrow(x, x.rank() - 1, 0, count);
}

Value as_float(const Value& x) { return cast(x, DType::Float32); }

// One float32 for each channel.
Value for_each_channel(const Value& x, Int channels) {
  return as_float(unpadded(reshape(x, {x.numel()}), channels));
}

// An input as whole numbers around zero. Their products add up exactly, as integers would.
Value centred(const Value& x, const Affine& by) {
  return (is_floating(x.dtype()) ? to_levels(x, by, kInt8Range) : as_float(x)) - by.zero;
}

Value requantized(const Value& x, double scale, Int zero, const std::string& activation = "none") {
  check(activation == "none" || activation == "relu", Fault::Unsupported,
        "the activation {} is not known", activation);
  const Value active = activation == "relu" ? call("relu", x) : x;
  return cast(to_levels(active, affine(x.graph(), scale, zero), kInt8Range), DType::Int8);
}

Value restored(const Value& x, double scale, Int zero) {
  return dequantize(x, affine(x.graph(), scale, zero));
}

void check_matrix(const Value& weight) {
  check(weight.rank() == 2, "the weight must have 2 dims, got sizes {}", weight.sizes());
}

// For the operators that keep the first of two codes in the high half of a byte.
Value halves_swapped(const Value& bytes) {
  check(bytes.dtype() == DType::UInt8, "packed weights must be uint8, got {}", bytes.dtype());
  return map([](const Expr& x) { return cast(widen(x) >> 4 | widen(x) << 4, DType::UInt8); },
             bytes);
}

// `scales` is [outputs, groups].
Value product(const Value& x, const Value& codes, const Value& scales, const OptionalValue& bias) {
  const bool has_pairs = codes.dtype() == DType::UInt8;
  const Value input = has_pairs && x.size(-1) % 2 != 0
                          ? constant_pad(x, {0, 1}, x.graph().number(0, x.dtype()))
                          : x;
  return quantized_linear(input, unpadded(codes, input.size(-1) / (has_pairs ? 2 : 1)), scales,
                          bias ? OptionalValue(unpadded(*bias, codes.size(0))) : std::nullopt);
}

Value linear_by_channel(const Value& x, const Value& codes, const Value& scales,
                        const OptionalValue& bias) {
  return product(x, codes, unsqueeze(for_each_channel(scales, codes.size(0)), 1), bias);
}

// The scales are [groups, outputs].
Value linear_q4gsw(const Value& x, const Value& bytes, const Value& scales, Int group,
                   const OptionalValue& bias) {
  check(scales.rank() == 2 && group > 0 && scales.size(0) == x.size(-1) / group,
        "scales of sizes {} do not fit {} inputs in groups of {}", scales.sizes(), x.size(-1),
        group);
  return product(x, bytes, packed(transpose(unpadded(scales, bytes.size(0)), 0, 1), {0, 1}), bias);
}

Value linear_dq8ca_q4gsw(const Value& x, const Value& input_scales, const Value& input_zeros,
                         const Value& bytes, Unused /*weight_sums*/, const Value& scales, Int group,
                         const OptionalValue& bias) {
  check(x.rank() > 0, "the input needs at least 1 dim");
  Shape per_row = x.sizes();
  per_row.back() = 1;
  const Affine by = affine(input_scales, input_zeros, per_row);
  return linear_q4gsw(cast(centred(x, by) * by.scale, x.dtype()), bytes, scales, group, bias);
}

Value linear_q8ta(const Value& x, double scale, Int zero, const Value& codes,
                  Unused /*weight_sums*/, const Value& scales, const OptionalValue& bias) {
  const Value input = centred(x, affine(x.graph(), scale, zero));
  return linear_by_channel(input, codes, as_float(scales) * scale, bias);
}

struct Geometry {
  Ints kernel, stride, padding, dilation;
  Int groups;
  std::optional<Ints> output_padding{};  // set for a transposed convolution
};

// As ATen has them. A depthwise weight comes as [height, width, outputs], and any other as
// [outputs, height * width * inputs of a group].
Value filters_of(const Value& codes, Int channels, const Geometry& geometry) {
  const auto& [kernel, stride, padding, dilation, groups, output_padding] = geometry;
  if (codes.rank() == 3) return unsqueeze(permute(unpadded(codes, groups), {2, 0, 1}), 1);
  check_matrix(codes);
  const auto is_sane = [&](Int size) { return 0 < size && size <= codes.size(1); };
  check(kernel.size() == 2 && is_sane(kernel[0]) && is_sane(kernel[1]) && groups > 0 &&
            channels % groups == 0 && codes.size(0) % groups == 0 &&
            channels / groups <= codes.size(1) / kernel[0] / kernel[1],
        "a weight of sizes {} does not fit a kernel of {} on {} channels in {} groups",
        codes.sizes(), kernel, channels, groups);
  const Int inputs = channels / groups;
  const Int outputs = codes.size(0) / groups;
  const Value all = reshape(unpadded(codes, kernel[0] * kernel[1] * inputs),
                            {groups, outputs, kernel[0], kernel[1], inputs});
  if (output_padding) {
    return reshape(permute(all, {0, 4, 1, 2, 3}), {channels, outputs, kernel[0], kernel[1]});
  }
  return reshape(permute(all, {0, 1, 4, 2, 3}), {codes.size(0), inputs, kernel[0], kernel[1]});
}

// `x` times `scale` is the input. The result is float32.
Value conv_by_channel(const Value& x, double scale, const Value& codes, const Value& scales,
                      const OptionalValue& bias, const Geometry& geometry) {
  check(x.rank() == 4, "the input must have 4 dims, got sizes {}", x.sizes());
  const bool transposed = geometry.output_padding.has_value();
  const Value sums = convolution(as_float(x), as_float(filters_of(codes, x.size(1), geometry)), {},
                                 geometry.stride, geometry.padding, geometry.dilation, transposed,
                                 geometry.output_padding.value_or(Ints{0}), geometry.groups);
  const Int channels = sums.size(1);
  // The groups of a transposed weight share their scales.
  const Int repeats = transposed ? geometry.groups : 1;
  const Value steps =
      expand(for_each_channel(scales, channels / repeats), {repeats, channels / repeats});
  const Value scaled = sums * reshape(steps * scale, {channels, 1, 1});
  return bias ? scaled + reshape(for_each_channel(*bias, channels), {channels, 1, 1}) : scaled;
}

Value conv_q8ta(const Value& x, double scale, Int zero, const Value& codes, const Value& scales,
                const OptionalValue& bias, const Geometry& geometry) {
  const Value input = centred(x, affine(x.graph(), scale, zero));
  return conv_by_channel(input, scale, codes, scales, bias, geometry);
}

constexpr std::string_view kInputAndWeights =
    "Tensor x, float input_scale, int input_zero_point, Tensor weights, Tensor weight_sums, "
    "Tensor weight_scales";
constexpr std::string_view kOutput = "float output_scale, int output_zero_point";

void define_linear(Registry& ops) {
  for (const std::string_view name : {"linear_q4gsw", "q4gsw_linear"}) {
    ops.define(fmt::format("et_vk::{}(Tensor self, Tensor weights, Tensor weight_scales, "
                           "int group_size, Tensor? bias=None) -> Tensor",
                           name),
               linear_q4gsw);
  }
  ops.define(
      "et_vk::linear_dq8ca_q4gsw(Tensor input, Tensor input_scales, Tensor input_zp, "
      "Tensor weights, Tensor weight_sums, Tensor weight_scales, int group_size, "
      "Tensor? bias=None) -> Tensor",
      linear_dq8ca_q4gsw);
  ops.define("et_vk::linear_qcs4w(Tensor self, Tensor weight, Tensor scales) -> Tensor",
             [](const Value& x, const Value& bytes, const Value& scales) {
               return linear_by_channel(x, halves_swapped(bytes), scales, {});
             });
  ops.define(
      "et_vk::linear_q8csw(Tensor self, Tensor weight, Tensor scales, Tensor? bias=None) -> Tensor",
      linear_by_channel);
  ops.define(
      fmt::format("et_vk::linear_q8ta_q8csw({}, Tensor? bias=None) -> Tensor", kInputAndWeights),
      linear_q8ta);
  for (const std::string_view name : {"q8ta_linear", "q8ta_linear_gemv"}) {
    ops.define(
        fmt::format("et_vk::{}({}, {}, Tensor? bias=None, str activation=\"none\") -> Tensor", name,
                    kInputAndWeights, kOutput),
        [](const Value& x, double scale, Int zero, const Value& codes, Unused, const Value& scales,
           double out_scale, Int out_zero, const OptionalValue& bias,
           const std::string& activation) {
          return requantized(linear_q8ta(x, scale, zero, codes, {}, scales, bias), out_scale,
                             out_zero, activation);
        });
  }
}

// `head` is the parameters before the bias.
std::string conv_schema(std::string_view name, std::string_view head, std::string_view rest = "",
                        std::string_view padding = "") {
  return fmt::format(
      "et_vk::{}({}, Tensor? bias, SymInt[] kernel_size, SymInt[] stride, SymInt[] padding, "
      "{}SymInt[] dilation, SymInt groups{}) -> Tensor",
      name, head, padding, rest);
}

void define_quantized_convolutions(Registry& ops) {
  ops.define(conv_schema("conv2d_q8csw", "Tensor x, Tensor weights, Tensor weight_scales"),
             [](const Value& x, const Value& codes, const Value& scales, const OptionalValue& bias,
                const Ints& kernel, const Ints& stride, const Ints& padding, const Ints& dilation,
                Int groups) {
               return conv_by_channel(x, 1, codes, scales, bias,
                                      {kernel, stride, padding, dilation, groups});
             });
  ops.define(conv_schema("conv2d_q8ta_q8csw", kInputAndWeights),
             [](const Value& x, double scale, Int zero, const Value& codes, Unused,
                const Value& scales, const OptionalValue& bias, const Ints& kernel,
                const Ints& stride, const Ints& padding, const Ints& dilation, Int groups) {
               return conv_q8ta(x, scale, zero, codes, scales, bias,
                                {kernel, stride, padding, dilation, groups});
             });

  const std::string head = fmt::format("{}, {}", kInputAndWeights, kOutput);
  constexpr std::string_view kActivation = ", str activation=\"none\"";
  for (const std::string_view name :
       {"q8ta_conv2d", "q8ta_conv2d_dw", "q8ta_conv2d_general", "q8ta_conv2d_im2col",
        "q8ta_conv2d_pw", "conv2d_q8ta_q8csw_q8to", "conv2d_q8ta_q8csw_q8to_dw"}) {
    ops.define(conv_schema(name, head, kActivation),
               [](const Value& x, double scale, Int zero, const Value& codes, Unused,
                  const Value& scales, double out_scale, Int out_zero, const OptionalValue& bias,
                  const Ints& kernel, const Ints& stride, const Ints& padding, const Ints& dilation,
                  Int groups, const std::string& activation) {
                 const Geometry geometry{kernel, stride, padding, dilation, groups};
                 return requantized(conv_q8ta(x, scale, zero, codes, scales, bias, geometry),
                                    out_scale, out_zero, activation);
               });
  }
  ops.define(conv_schema("q8ta_conv2d_transposed", head, kActivation, "SymInt[] output_padding, "),
             [](const Value& x, double scale, Int zero, const Value& codes, Unused,
                const Value& scales, double out_scale, Int out_zero, const OptionalValue& bias,
                const Ints& kernel, const Ints& stride, const Ints& padding, const Ints& extra,
                const Ints& dilation, Int groups, const std::string& activation) {
               const Geometry geometry{kernel, stride, padding, dilation, groups, extra};
               return requantized(conv_q8ta(x, scale, zero, codes, scales, bias, geometry),
                                  out_scale, out_zero, activation);
             });
}

void define_maps(Registry& ops) {
  for (const std::string_view name : {"q8ta_add", "add_q8ta_q8ta_q8to"}) {
    ops.define(fmt::format("et_vk::{}(Tensor input_a, Tensor input_b, float input_a_scale, "
                           "int input_a_zero_point, float input_b_scale, int input_b_zero_point, "
                           "{}, float alpha) -> Tensor",
                           name, kOutput),
               [](const Value& a, const Value& b, double a_scale, Int a_zero, double b_scale,
                  Int b_zero, double scale, Int zero, double alpha) {
                 return requantized(
                     restored(a, a_scale, a_zero) + restored(b, b_scale, b_zero) * alpha, scale,
                     zero);
               });
  }
  constexpr std::string_view kInput = "Tensor input, float input_scale, int input_zero_point";
  ops.define(fmt::format("et_vk::q8ta_relu({}, {}) -> Tensor", kInput, kOutput),
             [](const Value& x, double scale, Int zero, double out_scale, Int out_zero) {
               return requantized(restored(x, scale, zero), out_scale, out_zero, "relu");
             });
  for (const std::string_view overload : {"", ".with_activation"}) {
    ops.define(fmt::format(
                   "et_vk::q8ta_pixel_shuffle{}({}, float output_inv_scale, int output_zero_point, "
                   "int upscale_factor, str activation=\"none\") -> Tensor",
                   overload, kInput),
               [](const Value& x, double scale, Int zero, double inverse, Int out_zero, Int factor,
                  const std::string& activation) {
                 const Value shuffled = call("pixel_shuffle", restored(x, scale, zero), factor);
                 return requantized(shuffled, 1 / inverse, out_zero, activation);
               });
  }
}

const Family kExecuTorchQuantized([](Registry& ops) {
  define_linear(ops);
  define_quantized_convolutions(ops);
  define_maps(ops);
  ops.define(
      "et_vk::embedding_q4gsw(Tensor weight, Tensor weight_scales, int group_size, Tensor indices, "
      "bool is_linear_weight=False) -> Tensor",
      [](const Value& table, const Value& scales, Unused, const Value& indices, bool is_linear) {
        const Value columns = scales.rank() == 1 ? unsqueeze(scales, 1) : scales;
        return quantized_embedding(is_linear ? table : halves_swapped(table), widen(columns),
                                   indices);
      });
});

}  // namespace
}  // namespace pumice::ops
