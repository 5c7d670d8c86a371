// Moving blocks between space and channels: the shuffles, unfold and fold.
#include <algorithm>

#include "ops/elementwise.h"
#include "ops/memory_format.h"
#include "ops/rearrange.h"
#include "ops/sampling.h"

namespace pumice::ops {
namespace {

// Splits the last dims into `parts`, reorders those, and merges them into `merged`.
Value regrouped(const Value& self, const Shape& parts, const Dims& order, const Shape& merged) {
  const std::int64_t outer = self.rank() - std::ssize(merged);
  const auto after_outer = [&](const Shape& tail) {
    Shape sizes(self.sizes().begin(), self.sizes().begin() + outer);
    sizes.insert(sizes.end(), tail.begin(), tail.end());
    return sizes;
  };
  Dims dims = all_dims(outer);
  for (const std::int64_t dim : order) dims.push_back(outer + dim);
  const Value moved = permute(reshape(self, after_outer(parts)), dims);
  return in_format_of(self, reshape(copy_as(moved, MemoryFormat::Contiguous), after_outer(merged)));
}

void check_shuffle(const Value& self, std::int64_t factor) {
  check(self.rank() >= 3 && 0 < factor && factor <= INT32_MAX,
        "needs at least 3 dims and a positive factor, got sizes {} and {}", self.sizes(), factor);
}

Value pixel_shuffle(const Value& self, std::int64_t r) {
  check_shuffle(self, r);
  check(self.size(-3) % (r * r) == 0, "{} channels do not divide into blocks of {} x {}",
        self.size(-3), r, r);
  const std::int64_t channels = self.size(-3) / (r * r);
  return regrouped(self, {channels, r, r, self.size(-2), self.size(-1)}, {0, 3, 1, 4, 2},
                   {channels, self.size(-2) * r, self.size(-1) * r});
}

Value pixel_unshuffle(const Value& self, std::int64_t r) {
  check_shuffle(self, r);
  check(self.size(-2) % r == 0 && self.size(-1) % r == 0,
        "sizes {} do not divide into blocks of {} x {}", self.sizes(), r, r);
  const std::int64_t height = self.size(-2) / r;
  const std::int64_t width = self.size(-1) / r;
  return regrouped(self, {self.size(-3), height, r, width, r}, {0, 2, 4, 1, 3},
                   {self.size(-3) * r * r, height, width});
}

Value channel_shuffle(const Value& self, std::int64_t groups) {
  check_shuffle(self, groups);
  check(self.size(1) % groups == 0, "{} channels do not divide into {} groups", self.size(1),
        groups);
  const Shape merged(self.sizes().begin() + 1, self.sizes().end());
  const std::int64_t area = numel(Shape(merged.begin() + 1, merged.end()));
  return regrouped(self, {groups, self.size(1) / groups, area}, {1, 0, 2}, merged);
}

// Windows that slide along one dim.
struct Slide {
  std::int64_t length;  // of the dim
  std::int64_t size;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;

  std::int64_t extent() const { return dilation * (size - 1) + 1; }
  std::int64_t count() const { return (length + 2 * padding - extent() + stride) / stride; }
};

std::array<Slide, 2> checked_slides(const Ints& lengths, const Ints& size, const Ints& dilation,
                                    const Ints& padding, const Ints& stride) {
  const auto check_pair = [](std::string_view name, const Ints& values, std::int64_t least) {
    const auto fits = [&](std::int64_t value) { return least <= value && value <= INT32_MAX; };
    check(values.size() == 2 && std::ranges::all_of(values, fits),
          "{} must be two values of at least {}, got {}", name, least, values);
  };
  check_pair("the image's size", lengths, 1);
  check_pair("kernel_size", size, 1);
  check_pair("dilation", dilation, 1);
  check_pair("padding", padding, 0);
  check_pair("stride", stride, 1);
  const auto slide = [&](int i) {
    const Slide result{lengths[i], size[i], stride[i], padding[i], dilation[i]};
    check(result.count() > 0, "kernel_size {} with dilation {} does not fit {} with padding {}",
          size, dilation, lengths, padding);
    return result;
  };
  return {slide(0), slide(1)};
}

Value image_to_columns(const Value& self, const Ints& size, const Ints& dilation,
                       const Ints& padding, const Ints& stride) {
  check((self.rank() == 3 || self.rank() == 4) && self.size(-3) > 0,
        "expected a 3D or 4D input with channels, got sizes {}", self.sizes());
  const auto [rows, columns] =
      checked_slides({self.size(-2), self.size(-1)}, size, dilation, padding, stride);
  const Value image = padding == Ints{0, 0}
                          ? self
                          : constant_pad(self, {padding[1], padding[1], padding[0], padding[0]},
                                         number_operand(self.graph(), 0));
  const std::int64_t outer = self.rank() - 2;
  const std::int64_t down = image.strides()[outer];
  const std::int64_t across = image.strides()[outer + 1];
  Layout windows = image.layout.permuted(all_dims(outer));
  Shape sizes = windows.sizes;
  windows.sizes.insert(windows.sizes.end(), {size[0], size[1], rows.count(), columns.count()});
  windows.strides.insert(windows.strides.end(), {down * dilation[0], across * dilation[1],
                                                 down * stride[0], across * stride[1]});
  sizes.back() *= numel(size);
  sizes.push_back(rows.count() * columns.count());
  return reshape(copy_as(image.with(windows), MemoryFormat::Contiguous), sizes);
}

// Adds up overlapping windows. `dim` counts the windows, and `within`, which goes, their elements.
Value overlap_add(const Value& x, std::int64_t dim, std::int64_t within, const Slide& slide) {
  // Seen as one dim, so that a filter can step through both.
  Layout flat = x.layout;
  flat.sizes[dim] =
      (x.size(dim) - 1) * x.strides()[dim] + (slide.size - 1) * x.strides()[within] + 1;
  flat.strides[dim] = 1;
  flat.sizes[within] = 1;
  Graph& graph = x.graph();
  const auto number = [&](std::int64_t value) { return whole_number(graph, value); };
  const Value place = places(graph, slide.length, dim, x.rank()) + number(slide.padding);
  const auto tap = [&](const Value& k) {
    const Value window = place / slide.stride - k;
    const Value offset = place - window * slide.stride;
    const Value element = offset / slide.dilation;
    const auto is_hit = [&](const Expr& miss, const Expr& w, const Expr& windows, const Expr& e,
                            const Expr& elements) {
      return cast((miss == 0) & (w >= 0) & (w < windows) & (e < elements), widened(x.dtype()));
    };
    const Value weight = map(is_hit, offset - element * slide.dilation, window, number(x.size(dim)),
                             element, number(slide.size));
    return tap_within(window * x.strides()[dim] + element * x.strides()[within], flat.sizes[dim],
                      weight);
  };
  const Filter filter{dim, ceil_div(slide.extent(), slide.stride), tap};
  return select(filtered(x.with(flat), filter), within, 0);
}

Value columns_to_image(const Value& self, const Ints& lengths, const Ints& size,
                       const Ints& dilation, const Ints& padding, const Ints& stride) {
  const auto [rows, columns] = checked_slides(lengths, size, dilation, padding, stride);
  check((self.rank() == 2 || self.rank() == 3) && self.size(-2) > 0 &&
            self.size(-2) % numel(size) == 0 && self.size(-1) == rows.count() * columns.count(),
        "sizes {} do not hold {} x {} blocks of {}", self.sizes(), rows.count(), columns.count(),
        size);
  check(is_floating(self.dtype()), Fault::Unsupported, "only floats are folded");
  const std::int64_t outer = self.rank() - 1;
  Shape sizes(self.sizes().begin(), self.sizes().begin() + outer);
  sizes.back() /= numel(size);
  sizes.insert(sizes.end(), {size[0], size[1], rows.count(), columns.count()});
  const Value lines = overlap_add(reshape(self, sizes), outer + 3, outer + 1, columns);
  return contiguous(cast(overlap_add(lines, outer + 1, outer, rows), self.dtype()));
}

const Family kPatches([](Registry& ops) {
  ops.define("pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", pixel_shuffle);
  ops.define("pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", pixel_unshuffle);
  ops.define("channel_shuffle(Tensor self, SymInt groups) -> Tensor", channel_shuffle);
  ops.define(
      "im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> "
      "Tensor",
      image_to_columns);
  ops.define(
      "col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, "
      "int[2] padding, int[2] stride) -> Tensor",
      columns_to_image);
});

}  // namespace
}  // namespace pumice::ops
