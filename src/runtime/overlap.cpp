#include "runtime/overlap.h"

#include <algorithm>
#include <span>
#include <utility>

namespace pumice::runtime {

std::map<int, Overlap> find_overlaps(std::vector<Extent> extents) {
  std::erase_if(extents, [](const Extent& extent) { return extent.data.size == 0; });
  std::ranges::sort(extents, {},
                    [](const Extent& x) { return std::pair(x.data.buffer, x.data.offset); });
  std::map<int, Overlap> overlaps;
  for (auto next = extents.begin(); next != extents.end();) {
    const auto start = next;
    gpu::Span whole = start->data;
    for (; next != extents.end(); ++next) {
      if (next->data.buffer != whole.buffer || next->data.offset >= whole.offset + whole.size)
        break;
      whole.size = std::max(whole.size, next->data.offset + next->data.size - whole.offset);
    }
    const std::span group(start, next);
    if (group.size() == 1 || std::ranges::none_of(group, &Extent::is_written)) continue;
    const int first = std::ranges::min(group, {}, &Extent::position).position;
    for (const Extent& extent : group) overlaps[extent.position] = {first, whole};
  }
  return overlaps;
}

}  // namespace pumice::runtime
