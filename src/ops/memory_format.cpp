#include "ops/memory_format.h"

#include <algorithm>
#include <ranges>

#include "graph/layout.h"

namespace pumice::ops {

Dims channels_last_order(std::int64_t rank) {
  Dims order = all_dims(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool is_channels_last(const Layout& layout) {
  if ((layout.rank() != 4 && layout.rank() != 5) || layout.strides[1] == 0) return false;
  std::int64_t least = 0;  // that the next stride may be
  const Dims order = channels_last_order(layout.rank());
  for (const std::int64_t dim : std::views::reverse(order)) {
    // With nothing but ones after the batch, both formats fit, and row-major wins.
    const bool is_ambiguous = dim == 0 && least == layout.strides[1];
    if (layout.sizes[dim] == 0 || layout.strides[dim] < least || is_ambiguous) return false;
    least = layout.strides[dim] * layout.sizes[dim];
  }
  return true;
}

Dims order_of(MemoryFormat format, std::int64_t rank) {
  if (format == MemoryFormat::Contiguous) return all_dims(rank);
  const int needed = format == MemoryFormat::ChannelsLast ? 4 : 5;
  check(rank == needed, "this channels-last format needs {} dims, got {}", needed, rank);
  return channels_last_order(rank);
}

Value copy_as(const Value& x, MemoryFormat format) {
  return format == MemoryFormat::Preserve ? copy(x) : copy(x, order_of(format, x.rank()));
}

Value in_format_of(const Value& input, const Value& result) {
  const bool is_last = is_channels_last(input.layout) || stays_channels_last(input);
  return is_last ? arranged(result, channels_last_order(input.rank())) : contiguous(result);
}

}  // namespace pumice::ops
