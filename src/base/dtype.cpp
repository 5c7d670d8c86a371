#include "base/dtype.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace pumice {
namespace {

struct Traits {
  std::string_view name;
  int size;
};

constexpr std::array<Traits, 11> kTraits{{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
}};

}  // namespace

int size_of(DType dtype) { return kTraits[static_cast<std::size_t>(dtype)].size; }

std::string_view format_as(DType dtype) { return kTraits[static_cast<std::size_t>(dtype)].name; }

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  check(low != DType::Float64 || !is_complex(high), Fault::Unsupported,
        "complex128 has no kernels");
  return high;
}

}  // namespace pumice
