// torch.nn.functional's layers, which files hold and which eager mode takes apart by itself.
#include <algorithm>

#include "ops/call.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/padding.h"
#include "ops/rearrange.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

Value conv_transpose_or_not(const Value& input, const Value& weight, const OptionalValue& bias,
                            const Ints& stride, const Ints& padding, const Ints& dilation,
                            const std::optional<Ints>& output_padding, std::int64_t groups) {
  const bool is_batch = input.rank() + 1 != weight.rank();
  const Value result =
      convolution(is_batch ? input : unsqueeze(input, 0), weight, bias, stride, padding, dilation,
                  output_padding.has_value(), output_padding.value_or(Ints{0}), groups);
  return is_batch ? result : select(result, 0, 0);
}

Value conv(const Value& input, const Value& weight, const OptionalValue& bias, const Ints& stride,
           const Ints& padding, const Ints& dilation, std::int64_t groups) {
  return conv_transpose_or_not(input, weight, bias, stride, padding, dilation, {}, groups);
}

Value conv_transpose(const Value& input, const Value& weight, const OptionalValue& bias,
                     const Ints& stride, const Ints& padding, const Ints& output_padding,
                     std::int64_t groups, const Ints& dilation) {
  return conv_transpose_or_not(input, weight, bias, stride, padding, dilation, output_padding,
                               groups);
}

Value conv_named_padding(const Value& input, const Value& weight, const OptionalValue& bias,
                         const Ints& stride, const std::string& padding, const Ints& dilation,
                         std::int64_t groups) {
  if (padding == "valid") return conv(input, weight, bias, stride, {0}, dilation, groups);
  check(
      padding == "same" && std::ranges::count(stride, 1) == std::ssize(stride) && !dilation.empty(),
      "padding must be 'valid', or 'same' with strides of 1; got '{}' and {}", padding, stride);
  // Where the total is odd, the far side gets one more.
  Ints both_sides;
  Ints far_side;
  for (std::int64_t dim = 2; dim < weight.rank(); ++dim) {
    const std::int64_t total = dilation[(dim - 2) % std::ssize(dilation)] * (weight.size(dim) - 1);
    both_sides.push_back(total / 2);
    far_side.insert(far_side.begin(), {0, total % 2});
  }
  const bool is_even = std::ranges::count(far_side, 1) == 0;
  const Value padded =
      is_even ? input : constant_pad(input, far_side, number_operand(input.graph(), 0));
  return conv(padded, weight, bias, stride, both_sides, dilation, groups);
}

void define_convolutions(Registry& ops, int dims) {
  const auto repeated = [&](std::string_view digit) {
    std::string list(digit);
    for (int i = 1; i < dims; ++i) list += fmt::format(", {}", digit);
    return fmt::format("[{}]", list);
  };
  const auto define = [&](std::string_view name, std::string_view rest, auto lowering) {
    const std::string schema = fmt::format(
        "{}(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{{0}}] stride={{1}}, {}) -> "
        "Tensor",
        name, rest);
    ops.define(fmt::format(fmt::runtime(schema), dims, repeated("1"), repeated("0")), lowering);
  };
  define("conv{0}d", "SymInt[{0}] padding={2}, SymInt[{0}] dilation={1}, SymInt groups=1", conv);
  define("conv{0}d.padding", R"(str padding="valid", SymInt[{0}] dilation={1}, SymInt groups=1)",
         conv_named_padding);
  define(dims == 1 ? "conv_transpose1d" : "conv_transpose{0}d.input",
         "SymInt[{0}] padding={2}, SymInt[{0}] output_padding={2}, SymInt groups=1, "
         "SymInt[{0}] dilation={1}",
         conv_transpose);
}

Value batch_norm(const Value& input, const OptionalValue& weight, const OptionalValue& bias,
                 const OptionalValue& mean, const OptionalValue& variance, bool training,
                 double momentum, double eps, Unused /*cudnn*/) {
  return call("native_batch_norm", input, weight, bias, mean, variance, training, momentum, eps);
}

Value layer_norm(const Value& input, const Shape& shape, const OptionalValue& weight,
                 const OptionalValue& bias, double eps, Unused /*cudnn*/) {
  return call("native_layer_norm", input, shape, weight, bias, eps);
}

Value group_norm(const Value& input, std::int64_t groups, const OptionalValue& weight,
                 const OptionalValue& bias, double eps, Unused /*cudnn*/) {
  const std::int64_t channels = input.size(1);
  const std::int64_t area = reduced_count(input, other_dims({0, 1}, input.rank()));
  return call("native_group_norm", input, weight, bias, input.size(0), channels, area, groups, eps);
}

Value softmax_as(std::string_view op, const Value& self, std::int64_t dim,
                 std::optional<DType> dtype) {
  return call(op, cast(self, dtype.value_or(self.dtype())), dim, false);
}

Value pad(const Value& self, const Ints& amounts, const std::string& mode,
          const OptionalValue& value) {
  if (mode == "reflect") return border_pad(Border::Reflect, self, amounts);
  if (mode == "replicate") return border_pad(Border::Replicate, self, amounts);
  if (mode == "circular") return border_pad(Border::Wrap, self, amounts);
  check(mode == "constant", Fault::NotImplemented, "there is no mode '{}'", mode);
  return constant_pad(self, amounts, value.value_or(number_operand(self.graph(), 0)));
}

const Family kLayers([](Registry& ops) {
  for (const int dims : {1, 2, 3}) define_convolutions(ops, dims);
  ops.define(
      "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> "
      "Tensor",
      batch_norm);
  ops.define(
      "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-05, bool cudnn_enable=True) -> Tensor",
      layer_norm);
  ops.define(
      "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-05, bool cudnn_enabled=True) -> Tensor",
      group_norm);
  for (const std::string name : {"softmax", "log_softmax"}) {
    ops.define(
        name + ".int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
        [native = "_" + name](const Value& self, std::int64_t dim, std::optional<DType> dtype) {
          return softmax_as(native, self, dim, dtype);
        });
  }
  ops.define(R"(pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor)",
             pad);
  define_unary(ops, "relu6", Promote::NoBool,
               [](const Expr& x) { return minimum(maximum(x, 0), 6); });
});

}  // namespace
}  // namespace pumice::ops
