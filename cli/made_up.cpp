#include "made_up.h"

#include <algorithm>

#include "bfloat16.h"

namespace pumice::cli {
namespace {

using formats::HostArray;

// `next` gives a Scalar for each element.
HostArray generate(DType dtype, const Shape& sizes, const auto& next) {
  if (dtype == DType::BFloat16) return to_bfloat16(generate(DType::Float32, sizes, next));
  HostArray array(dtype, sizes);
  const auto fill = [&]<class T>(T (*encode)(Scalar)) {
    std::generate_n(reinterpret_cast<T*>(array.data.get()), numel(sizes),
                    [&] { return encode(next()); });
  };
  if (dtype == DType::Float16) {
    fill(+[](Scalar x) { return static_cast<_Float16>(x.to_double()); });
  } else if (dtype == DType::Float32) {
    fill(+[](Scalar x) { return static_cast<float>(x.to_double()); });
  } else if (dtype == DType::Float64) {
    fill(+[](Scalar x) { return x.to_double(); });
  } else if (dtype == DType::Int64) {
    fill(+[](Scalar x) { return x.to_int(); });
  } else if (dtype == DType::Int32) {
    fill(+[](Scalar x) { return static_cast<std::int32_t>(x.to_int()); });
  } else if (dtype == DType::Int16) {
    fill(+[](Scalar x) { return static_cast<std::int16_t>(x.to_int()); });
  } else {
    fill(+[](Scalar x) { return static_cast<std::uint8_t>(x.to_int()); });
  }
  return array;
}

}  // namespace

HostArray make_up(const formats::Port& port, const Shape& sizes, std::mt19937& random) {
  const bool is_mask = port.dtype == DType::Bool || port.name.contains("mask");
  if (is_mask || !is_floating(port.dtype)) return filled(port.dtype, sizes, is_mask ? 1 : 0);
  // Not a standard distribution, whose values differ from one library to the next.
  return generate(port.dtype, sizes, [&] { return Scalar((random() >> 8) * 0x1p-23 - 1); });
}

HostArray filled(DType dtype, const Shape& sizes, Scalar value) {
  return generate(dtype, sizes, [&] { return value; });
}

}  // namespace pumice::cli
