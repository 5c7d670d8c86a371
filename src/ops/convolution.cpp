// Convolution in one to three dims, plain and transposed.
#include "ops/convolution.h"

#include <algorithm>

#include "graph/conv.h"
#include "ops/memory_format.h"

namespace pumice::ops {
namespace {

// One number stands for every spatial dim.
Ints for_each_dim(std::string_view name, const Ints& values, std::int64_t dims,
                  std::int64_t least) {
  check(values.size() == 1 || std::ssize(values) == dims, "{} needs 1 or {} numbers, got {}", name,
        dims, values);
  check(std::ranges::min(values) >= least, "{} must be at least {}, got {}", name, least, values);
  return values.size() == 1 ? Ints(dims, values[0]) : values;
}

// Checks the channels, and gives those of the result.
std::int64_t result_channels(const Value& input, const Value& weight, std::int64_t groups,
                             bool transposed) {
  check(groups > 0, "groups must be positive, got {}", groups);
  check(weight.size(0) >= groups && weight.size(0) % groups == 0,
        "a weight of sizes {} does not divide into {} groups", weight.sizes(), groups);
  const std::int64_t inputs = transposed ? weight.size(0) : weight.size(1) * groups;
  check(input.size(1) == inputs,
        "a weight of sizes {} in {} groups needs {} channels, got an input of sizes {}",
        weight.sizes(), groups, inputs, input.sizes());
  return transposed ? weight.size(1) * groups : weight.size(0);
}

Shape result_sizes(const Value& input, const Value& weight, const ConvGeometry& geometry,
                   const Ints& output_padding, std::int64_t channels) {
  const bool is_empty = input.size(0) == 0 || input.size(1) == 0;
  check(is_empty || input.numel() > 0, "only the batch and the channels may be empty, got sizes {}",
        input.sizes());
  Shape sizes{input.size(0), input.size(1) == 0 ? 0 : channels};
  for (std::int64_t i = 0; i < input.rank() - 2; ++i) {
    const std::int64_t size = input.size(i + 2);
    const std::int64_t stride = geometry.stride[i];
    const std::int64_t padding = 2 * geometry.padding[i];
    const std::int64_t window = (weight.size(i + 2) - 1) * geometry.dilation[i] + 1;
    check(window > 0, "the kernel must not be empty, got a weight of sizes {}", weight.sizes());
    if (geometry.transposed) {
      check(output_padding[i] < std::max(stride, geometry.dilation[i]),
            "output padding {} must be smaller than stride {} or dilation {}", output_padding,
            geometry.stride, geometry.dilation);
      sizes.push_back((size - 1) * stride - padding + window + output_padding[i]);
      check(is_empty || sizes.back() > 0, "padding {} leaves no output of an input of sizes {}",
            geometry.padding, input.sizes());
    } else {
      check(window <= size + padding, "a kernel that spans {} is larger than the padded input's {}",
            window, size + padding);
      sizes.push_back((size + padding - window) / stride + 1);
    }
  }
  return sizes;
}

const Family kConvolution([](Registry& ops) {
  constexpr std::string_view kParameters =
      "(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] "
      "dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor";
  ops.define(fmt::format("convolution{}", kParameters), convolution);
  ops.define(fmt::format("convolution_overrideable{}", kParameters), convolution);
});

}  // namespace

Value convolution(const Value& input, const Value& weight, const std::optional<Value>& bias,
                  const Ints& stride, const Ints& padding, const Ints& dilation, bool transposed,
                  const Ints& output_padding, std::int64_t groups) {
  const std::int64_t rank = weight.rank();
  const DType dtype = input.dtype();
  check(rank >= 3 && rank <= 5, "the weight must have 3 to 5 dims, got sizes {}", weight.sizes());
  check(input.rank() == rank, "a weight of sizes {} needs an input of {} dims, got sizes {}",
        weight.sizes(), rank, input.sizes());
  check(weight.dtype() == dtype, "the input is {}, and the weight is {}", dtype, weight.dtype());
  check(dtype != DType::Bool, Fault::NotImplemented, "not implemented for bool");
  const ConvGeometry geometry{for_each_dim("stride", stride, rank - 2, 1),
                              for_each_dim("padding", padding, rank - 2, 0),
                              for_each_dim("dilation", dilation, rank - 2, 1), transposed};
  const std::int64_t channels = result_channels(input, weight, groups, transposed);
  const Shape sizes =
      result_sizes(input, weight, geometry,
                   for_each_dim("output padding", output_padding, rank - 2, 0), channels);
  const bool chooses_layout = input.graph().passes().layout;
  const bool is_last =
      chooses_layout || is_channels_last(input.layout) || is_channels_last(weight.layout);
  const Dims order = is_last ? channels_last_order(rank) : all_dims(rank);
  // A few channels are read as quickly where they lie.
  const Value image = chooses_layout && input.size(1) >= 8 ? arranged(input, order) : input;
  if (bias) {
    check(bias->dtype() == dtype, "the input is {}, and the bias is {}", dtype, bias->dtype());
    check(bias->sizes() == Shape{channels}, "{} channels need a bias of as many, got sizes {}",
          channels, bias->sizes());
  }
  return convolve(image, weight, bias, geometry, groups, sizes, order);
}

}  // namespace pumice::ops
