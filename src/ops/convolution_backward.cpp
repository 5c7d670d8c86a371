// The gradients of a convolution. That of the input is a convolution in the other direction, and
// that of the weight is a product of the result's gradient with the patches, summed over pixels.
#include <algorithm>

#include "graph/contract.h"
#include "kernels/conv/conv.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/memory_format.h"
#include "ops/rearrange.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using kernels::ConvGeometry;

Dims spatial_dims(const Value& x) { return other_dims({0, 1}, x.rank()); }

// Splits a dim into the group and the channel within it.
Value by_group(const Value& x, std::int64_t dim, std::int64_t groups) {
  Shape sizes = x.sizes();
  sizes[dim] /= groups;
  sizes.insert(sizes.begin() + dim, groups);
  return reshape(x, sizes);
}

// A copy of an image between borders of zeros. Small images can afford to read their padding, and
// it lets strides express every patch.
Value padded(const Value& image, const Ints& padding) {
  Ints both_sides;
  for (const std::int64_t amount : padding) both_sides.insert(both_sides.begin(), 2, amount);
  return constant_pad(image, both_sides, number_operand(image.graph(), 0));
}

// The image's patches, as [groups, taps..., channels, images, pixels...].
Value patches_of(const Value& image, const Shape& taps, const Shape& pixels,
                 const ConvGeometry& geometry, std::int64_t groups) {
  const bool has_padding = std::ranges::max(geometry.padding) > 0;
  const Value source = by_group(has_padding ? padded(image, geometry.padding) : image, 1, groups);
  Layout layout{.offset = source.layout.offset};
  const auto add = [&](std::int64_t size, std::int64_t dim, std::int64_t step) {
    layout.sizes.push_back(size);
    layout.strides.push_back(source.strides()[dim] * step);
  };
  add(groups, 1, 1);
  for (std::int64_t i = 0; i < std::ssize(taps); ++i) add(taps[i], 3 + i, geometry.dilation[i]);
  add(source.size(2), 2, 1);
  add(source.size(0), 0, 1);
  for (std::int64_t i = 0; i < std::ssize(taps); ++i) add(pixels[i], 3 + i, geometry.stride[i]);
  return source.with(layout);
}

// Of a plain convolution that takes `image` to a result with the gradient `grad`. Widened.
Value weight_gradient(Value grad, Value image, const Shape& sizes, const ConvGeometry& geometry,
                      std::int64_t groups) {
  const std::int64_t rank = image.rank();
  const Shape taps(sizes.begin() + 2, sizes.end());
  const bool is_direct = kernels::is_direct_convolution(groups, sizes[1], sizes[0] / groups);
  if (!is_direct) {
    // Only along the channels is every patch made of whole, aligned vectors.
    grad = arranged(grad, channels_last_order(rank));
    image = arranged(image, channels_last_order(rank));
  }
  const Value patches =
      patches_of(image, taps, pick(grad.sizes(), spatial_dims(grad)), geometry, groups);
  Dims batch_third = all_dims(rank + 1);
  std::rotate(batch_third.begin(), batch_third.begin() + 1, batch_third.begin() + 3);
  Value rows = permute(by_group(grad, 1, groups), batch_third);

  Value sums;  // [groups, outputs, taps..., inputs]
  if (is_direct) {
    for (std::int64_t i = 0; i < rank - 1; ++i) rows = unsqueeze(rows, 2);
    const Value terms = widen(rows) * unsqueeze(widen(patches), 1);
    sums = reduce(Reduction::Sum, terms, other_dims(all_dims(rank + 1), terms.rank()), false);
  } else {
    sums = contract(rows, patches, rank - 1);
  }
  const Dims order = channels_last_order(rank);
  return reshape(sums, pick(sizes, order)).with(Layout::dense(sizes, order));
}

Value input_gradient(const Value& grad, const Value& input, const Value& weight,
                     const ConvGeometry& geometry, std::int64_t groups) {
  const auto& [stride, padding, dilation, transposed] = geometry;
  // The last pixels of the input, which no window of a plain convolution reached.
  Ints unread;
  for (std::int64_t i = 0; i < std::ssize(stride); ++i) {
    const std::int64_t reach =
        input.size(i + 2) + 2 * padding[i] - (weight.size(i + 2) - 1) * dilation[i] - 1;
    unread.push_back(transposed ? 0 : reach % stride[i]);
  }
  Value result =
      convolution(grad, weight, {}, stride, padding, dilation, !transposed, unread, groups);
  // The output padding of a dilated transposed convolution can make room for more windows.
  for (const std::int64_t dim : spatial_dims(input))
    result = narrow(result, dim, 0, input.size(dim));
  return result;
}

Values convolution_backward(const Value& grad, const Value& input, const Value& weight,
                            Unused /*bias_sizes*/, const Ints& stride, const Ints& padding,
                            const Ints& dilation, bool transposed, const Ints& output_padding,
                            std::int64_t groups, const Ints& mask) {
  check_floating(input);
  // Lowering the forward pass checks the arguments. Nothing reads it, so it is never computed.
  const Value result =
      convolution(input, weight, {}, stride, padding, dilation, transposed, output_padding, groups);
  check(grad.dtype() == result.dtype() && grad.sizes() == result.sizes(),
        "expected a gradient of {} {}, got {} {}", result.dtype(), result.sizes(), grad.dtype(),
        grad.sizes());
  check(mask.size() == 3, "output_mask must have 3 values, got {}", mask);
  const std::int64_t rank = input.rank();
  const auto each = [&](const Ints& list) {
    return list.size() == 1 ? Ints(rank - 2, list[0]) : list;
  };
  const ConvGeometry geometry{each(stride), each(padding), each(dilation), transposed};
  const bool is_last = is_channels_last(input.layout) || is_channels_last(weight.layout);
  const Dims order = is_last ? channels_last_order(rank) : all_dims(rank);
  const auto finish = [&](const Value& x, const Dims& nesting) {
    return arranged(cast(x, input.dtype()), nesting);
  };
  const auto zeros = [&](const Value& like) {
    return full(input.graph(), like.sizes(), 0, input.dtype());
  };

  Values results(3);
  if (mask[0] != 0) {
    results[0] = finish(
        grad.numel() == 0 ? zeros(input) : input_gradient(grad, input, weight, geometry, groups),
        input.graph().passes().layout ? channels_last_order(rank) : order);
  }
  if (mask[1] != 0) {
    results[1] = finish(grad.numel() == 0
                            ? zeros(weight)
                            : weight_gradient(transposed ? input : grad, transposed ? grad : input,
                                              weight.sizes(), geometry, groups),
                        order);
  }
  if (mask[2] != 0)
    results[2] = finish(reduce(Reduction::Sum, widen(grad), other_dims({1}, rank), false), {0});
  return results;
}

const Family kConvolutionGradients([](Registry& ops) {
  ops.define(
      "convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, "
      "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, "
      "SymInt[] output_padding, SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
      convolution_backward);
});

}  // namespace
}  // namespace pumice::ops
