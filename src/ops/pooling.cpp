// Max and average pooling, with fixed and with adaptive windows.
#include "ops/pooling.h"

#include <algorithm>

#include "ops/call.h"
#include "ops/memory_format.h"

namespace pumice::ops {
namespace {

// One value for each spatial dim. A single value stands for all.
Ints per_dim(std::string_view name, const Ints& values, std::int64_t spatial, std::int64_t least) {
  check(values.size() == 1 || std::ssize(values) == spatial, "{} must have 1 or {} values, got {}",
        name, spatial, values);
  check(std::ranges::all_of(values, [&](std::int64_t v) { return least <= v && v <= INT32_MAX; }),
        "{} must be from {} to {}, got {}", name, least, INT32_MAX, values);
  return values.size() == 1 ? Ints(spatial, values[0]) : values;
}

// Checks [batch, channels, spatial...], in which the batch is optional, and gives the spatial
// sizes.
Shape spatial_sizes(const Value& self, std::int64_t spatial, Fault if_empty = Fault::Runtime) {
  check(self.rank() == spatial + 1 || self.rank() == spatial + 2,
        "expected a {}D or {}D input, got sizes {}", spatial + 1, spatial + 2, self.sizes());
  Shape sizes(self.sizes().end() - spatial, self.sizes().end());
  check(numel(sizes) > 0, if_empty, "spatial dims must not be empty, got sizes {}", self.sizes());
  return sizes;
}

std::int64_t window_count(std::int64_t input, const Window& window, bool ceil_mode) {
  const std::int64_t room =
      input + 2 * window.padding - window.extent() + (ceil_mode ? window.stride - 1 : 0);
  if (room < 0) return 0;
  // Rounding up must not add a window that starts past the input.
  const std::int64_t last = room / window.stride;
  return ceil_mode && last * window.stride >= input + window.padding ? last : last + 1;
}

}  // namespace

PoolGeometry sliding_windows(const Value& self, std::int64_t spatial, Ints size, Ints stride,
                             Ints padding, Ints dilation, bool ceil_mode) {
  size = per_dim("kernel_size", size, spatial, 1);
  stride = stride.empty() ? size : per_dim("stride", stride, spatial, 1);
  padding = per_dim("padding", padding, spatial, 0);
  dilation = per_dim("dilation", dilation, spatial, 1);
  const Shape input = spatial_sizes(self, spatial);
  check(self.size(-spatial - 1) > 0, "the input has no channels: sizes {}", self.sizes());

  PoolGeometry geometry;
  for (std::int64_t dim = 0; dim < spatial; ++dim) {
    check(padding[dim] <= size[dim] / 2, "padding {} is more than half of kernel_size {}", padding,
          size);
    geometry.windows.push_back({size[dim], stride[dim], padding[dim], dilation[dim]});
    geometry.sizes.push_back(window_count(input[dim], geometry.windows.back(), ceil_mode));
  }
  check(numel(geometry.sizes) > 0,
        "kernel_size {} with dilation {} does not fit sizes {} with padding {}", size, dilation,
        input, padding);
  return geometry;
}

PoolGeometry adaptive_windows(const Value& self, std::int64_t spatial, const Ints& sizes,
                              Fault if_empty) {
  check(std::ssize(sizes) == spatial, "output_size must have {} values, got {}", spatial, sizes);
  PoolGeometry geometry{.sizes = per_dim("output_size", sizes, spatial, 0)};
  for (std::size_t dim = 0; const std::int64_t input : spatial_sizes(self, spatial, if_empty)) {
    geometry.windows.push_back(Window::adaptive(input, std::max<std::int64_t>(sizes[dim++], 1)));
  }
  check(is_floating(self.dtype()), Fault::NotImplemented, "not implemented for {}", self.dtype());
  return geometry;
}

namespace {

// The values, widened, and for Pool::Max the indices.
Values pooled(Pool kind, const Value& self, const PoolGeometry& geometry, bool keeps_format) {
  const bool is_batched = self.rank() == std::ssize(geometry.sizes) + 2;
  const Value x = is_batched ? self : unsqueeze(self, 0);
  Shape sizes = geometry.sizes;
  sizes.insert(sizes.begin(), {x.size(0), x.size(1)});
  const bool channels_last = keeps_format && is_channels_last(x.layout);
  const Dims order = channels_last ? channels_last_order(x.rank()) : all_dims(x.rank());

  Values results = pool(kind, x, geometry.windows, Layout::dense(sizes, order));
  if (!is_batched) {
    for (Value& result : results) result = select(result, 0, 0);
  }
  return results;
}

// PyTorch keeps channels last for batches of images. For volumes, only max_pool3d does.
bool is_image_batch(const Value& self, std::int64_t spatial) {
  return spatial == 2 && self.rank() == 4;
}

Values maxima(const Value& self, const PoolGeometry& geometry, bool keeps_format) {
  check(self.dtype() != DType::Bool, Fault::NotImplemented, "not implemented for {}", self.dtype());
  const Values results = pooled(Pool::Max, self, geometry, keeps_format);
  return {cast(results[0], self.dtype()), results[1]};
}

template <int kSpatial>
Values max_pool_with_indices(const Value& self, const Ints& size, const Ints& stride,
                             const Ints& padding, const Ints& dilation, bool ceil_mode) {
  return maxima(self, sliding_windows(self, kSpatial, size, stride, padding, dilation, ceil_mode),
                kSpatial == 3 || is_image_batch(self, kSpatial));
}

template <int kSpatial>
Value max_pool(const Value& self, const Ints& size, const Ints& stride, const Ints& padding,
               const Ints& dilation, bool ceil_mode) {
  return max_pool_with_indices<kSpatial>(self, size, stride, padding, dilation, ceil_mode)[0];
}

template <int kSpatial>
Value avg_pool(const Value& self, const Ints& size, const Ints& stride, const Ints& padding,
               bool ceil_mode, bool count_include_pad, std::optional<std::int64_t> divisor) {
  const PoolGeometry geometry =
      sliding_windows(self, kSpatial, size, stride, padding, {1}, ceil_mode);
  check(divisor != 0, "divisor_override must not be zero");
  check(is_floating(self.dtype()) || self.dtype() == DType::Int64, Fault::NotImplemented,
        "not implemented for {}", self.dtype());
  for (std::int64_t dim = 0; dim < kSpatial; ++dim) {
    check(kSpatial < 3 || self.size(dim - kSpatial) >= geometry.windows[dim].size,
          "sizes {} are smaller than kernel_size {}", self.sizes(), size);
  }
  const Pool mean = count_include_pad ? Pool::PaddedMean : Pool::Mean;
  const Value result =
      pooled(divisor ? Pool::Sum : mean, self, geometry, is_image_batch(self, kSpatial))[0];
  return cast(divisor ? result / *divisor : result, self.dtype());
}

Value avg_pool1d(const Value& self, const Ints& size, const Ints& stride, const Ints& padding,
                 bool ceil_mode, bool count_include_pad) {
  return avg_pool<1>(self, size, stride, padding, ceil_mode, count_include_pad, std::nullopt);
}

template <int kSpatial>
Values adaptive_max_pool(const Value& self, const Ints& sizes) {
  const PoolGeometry geometry = adaptive_windows(self, kSpatial, sizes);
  check(self.size(1) > 0, "only the first dim may be empty, got sizes {}", self.sizes());
  return maxima(self, geometry, is_image_batch(self, kSpatial));
}

template <int kSpatial>
Value adaptive_avg_pool(const Value& self, const Ints& sizes) {
  const PoolGeometry geometry = adaptive_windows(self, kSpatial, sizes, Fault::Value);
  if (std::ranges::count(sizes, 1) == kSpatial && is_floating(self.dtype()) && self.numel() > 0) {
    // One window over everything is a reduction, which threads can share.
    const Dims dims = other_dims(all_dims(self.rank() - kSpatial), self.rank());
    return call("mean.dim", self, dims, true, std::optional<bool>());
  }
  return cast(pooled(Pool::Mean, self, geometry, is_image_batch(self, kSpatial))[0], self.dtype());
}

const Family kPooling([](Registry& ops) {
  ops.define(
      "max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], int[1] "
      "dilation=[1], bool ceil_mode=False) -> Tensor",
      max_pool<1>);
  ops.define(
      "max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] "
      "dilation=1, bool ceil_mode=False) -> Tensor",
      max_pool<2>);
  ops.define(
      "max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] "
      "dilation=1, bool ceil_mode=False) -> Tensor",
      max_pool<3>);
  ops.define(
      "max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] "
      "padding=[0], int[1] dilation=[1], bool ceil_mode=False) -> (Tensor, Tensor)",
      max_pool_with_indices<1>);
  ops.define(
      "max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] "
      "padding=0, int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
      max_pool_with_indices<2>);
  ops.define(
      "max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] "
      "padding=0, int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
      max_pool_with_indices<3>);

  ops.define(
      "avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], bool "
      "ceil_mode=False, bool count_include_pad=True) -> Tensor",
      avg_pool1d);
  ops.define(
      "avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool "
      "ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
      avg_pool<2>);
  ops.define(
      "avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, bool "
      "ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
      avg_pool<3>);

  ops.define("adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)",
             adaptive_max_pool<1>);
  ops.define("adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)",
             adaptive_max_pool<2>);
  ops.define("adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)",
             adaptive_max_pool<3>);

  ops.define("adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor",
             adaptive_avg_pool<1>);
  ops.define("adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
             adaptive_avg_pool<2>);
  ops.define("adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
             adaptive_avg_pool<3>);
  ops.define("_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
             adaptive_avg_pool<2>);
  ops.define("_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
             adaptive_avg_pool<3>);
});

}  // namespace
}  // namespace pumice::ops
