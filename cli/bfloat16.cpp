#include "bfloat16.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace pumice::cli {
namespace {

using formats::HostArray;

template <class From, class To>
HostArray convert(const HostArray& from, DType dtype, To (*each)(From)) {
  HostArray to(dtype, from.sizes);
  const auto* first = reinterpret_cast<const From*>(from.data.get());
  std::transform(first, first + numel(from.sizes), reinterpret_cast<To*>(to.data.get()), each);
  return to;
}

std::uint16_t narrow(float value) {
  constexpr std::uint16_t kNan = 0x7fc0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? kNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float widen(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace

HostArray to_bfloat16(const HostArray& float32) {
  return convert(float32, DType::BFloat16, narrow);
}

HostArray to_float32(const HostArray& bfloat16) { return convert(bfloat16, DType::Float32, widen); }

}  // namespace pumice::cli
