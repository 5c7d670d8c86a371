#include "formats/host_tensor.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "formats/limits.h"

namespace pumice::formats {
namespace {

// In bytes.
struct Loop {
  std::int64_t size, to_step, from_step;
};

template <std::size_t Bytes>
void copy_loops(std::byte* to, const std::byte* from, std::span<const Loop> loops) {
  const auto [size, to_step, from_step] = loops[0];
  if (loops.size() > 1) {
    for (std::int64_t i = 0; i < size; ++i) {
      copy_loops<Bytes>(to + i * to_step, from + i * from_step, loops.subspan(1));
    }
  } else if (to_step == Bytes && from_step == Bytes) {
    std::memcpy(to, from, size * Bytes);
  } else {
    for (std::int64_t i = 0; i < size; ++i)
      std::memcpy(to + i * to_step, from + i * from_step, Bytes);
  }
}

}  // namespace

HostArray::HostArray(DType type, const Shape& shape)
    : dtype(type), sizes(shape), data(std::make_unique_for_overwrite<std::byte[]>(bytes())) {}

void check_sizes(const Shape& sizes) {
  check(std::ssize(sizes) <= kMostDims, Fault::Value, "it has {} dims, and the limit is {}",
        sizes.size(), kMostDims);
  std::int64_t room = kMostElements;
  for (const std::int64_t size : sizes) {
    check(size >= 0, Fault::Value, "its shape {} has a negative size", sizes);
    room /= std::max<std::int64_t>(size, 1);
  }
  check(room > 0, Fault::Value, "its shape {} passes the limit of {} elements", sizes,
        kMostElements);
}

void copy_elements(DType dtype, void* to, const Layout& to_layout, const void* from,
                   const Layout& from_layout) {
  if (to_layout.numel() == 0) return;
  const int bytes = size_of(dtype);
  std::vector<Loop> loops{{1, 0, 0}};
  for (const std::int64_t dim : to_layout.order()) {
    if (to_layout.sizes[dim] == 1) continue;
    loops.push_back(
        {to_layout.sizes[dim], to_layout.strides[dim] * bytes, from_layout.strides[dim] * bytes});
  }
  const auto copy = bytes == 1   ? copy_loops<1>
                    : bytes == 2 ? copy_loops<2>
                    : bytes == 4 ? copy_loops<4>
                                 : copy_loops<8>;
  copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), loops);
}

}  // namespace pumice::formats
