// Element types and PyTorch's rules for combining them.
#pragma once

#include <cstdint>
#include <string_view>

namespace pumice {

// In order of promotion within each category.
enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
};

enum class Category : std::uint8_t { Bool, Integer, Floating, Complex };

constexpr Category category(DType dtype) {
  if (dtype == DType::Bool) return Category::Bool;
  if (dtype == DType::Complex64) return Category::Complex;
  return dtype <= DType::Int64 ? Category::Integer : Category::Floating;
}

constexpr bool is_floating(DType dtype) { return category(dtype) == Category::Floating; }
constexpr bool is_integer(DType dtype) { return category(dtype) == Category::Integer; }
constexpr bool is_complex(DType dtype) { return category(dtype) == Category::Complex; }

// Bytes an element.
int size_of(DType dtype);

// PyTorch's name without the prefix, such as "float32". It is also how fmt prints a dtype.
std::string_view format_as(DType dtype);

// The smallest dtype that holds both: torch.promote_types.
DType promote(DType a, DType b);

// Whether a result may be written to an output of another dtype: torch.can_cast.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

// The dtype that arithmetic runs in: float32 for the 16-bit floats, int32 for narrower integers.
constexpr DType widened(DType dtype) {
  if (dtype == DType::Float16 || dtype == DType::BFloat16) return DType::Float32;
  return is_integer(dtype) && dtype < DType::Int32 ? DType::Int32 : dtype;
}

}  // namespace pumice
