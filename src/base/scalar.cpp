#include "base/scalar.h"

#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace pumice {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

double greatest_finite(DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return 65504.0;
    case DType::BFloat16:
      return 0x1.fep127;
    case DType::Float32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::max();
  }
}

Scalar Scalar::complex(float real, float imaginary) {
  Scalar number;
  number.value_ = Complex{real, imaginary};
  return number;
}

Scalar Scalar::lowest(DType dtype) {
  if (is_floating(dtype)) return -kInfinity;
  if (dtype == DType::Bool) return false;
  return dtype == DType::UInt8 ? 0 : -highest(dtype).to_int() - 1;
}

Scalar Scalar::highest(DType dtype) {
  if (is_floating(dtype)) return kInfinity;
  if (dtype == DType::Bool) return true;
  if (dtype == DType::UInt8) return 255;
  return std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype));
}

DType Scalar::dtype() const {
  if (std::holds_alternative<double>(value_)) return DType::Float64;
  if (std::holds_alternative<Complex>(value_)) return DType::Complex64;
  return std::holds_alternative<bool>(value_) ? DType::Bool : DType::Int64;
}

double Scalar::to_double() const {
  if (const auto* real = std::get_if<double>(&value_)) return *real;
  return static_cast<double>(to_int());
}

std::int64_t Scalar::to_int() const {
  if (const auto* whole = std::get_if<std::int64_t>(&value_)) return *whole;
  if (const auto* real = std::get_if<double>(&value_)) {
    return std::abs(*real) < 0x1p63 ? static_cast<std::int64_t>(*real)
                                    : std::numeric_limits<std::int64_t>::min();
  }
  check(!is_complex(dtype()), Fault::Unsupported, "the number is complex");
  return std::get<bool>(value_) ? 1 : 0;
}

std::uint64_t Scalar::bits(DType dtype) const {
  switch (widened(dtype)) {
    case DType::Bool:
      return to_double() != 0 ? 1 : 0;
    case DType::Int32:
      return static_cast<std::uint32_t>(to_int());
    case DType::Int64:
      return static_cast<std::uint64_t>(to_int());
    case DType::Float32:
      return std::bit_cast<std::uint32_t>(this->dtype() == DType::Int64
                                              ? static_cast<float>(to_int())
                                              : static_cast<float>(to_double()));
    case DType::Complex64:
      if (const auto* parts = std::get_if<Complex>(&value_)) {
        return std::bit_cast<std::uint64_t>(*parts);
      }
      return bits(DType::Float32);
    default:
      return std::bit_cast<std::uint64_t>(to_double());
  }
}

void Scalar::check_fits(DType dtype) const {
  if (is_complex(dtype)) return;
  const double value = to_double();
  bool fits = true;
  if (is_floating(dtype)) {
    fits = !std::isfinite(value) || std::abs(value) <= greatest_finite(dtype);
  } else if (is_integer(dtype)) {
    // PyTorch lets a negative integer wrap into uint8.
    const bool wraps = dtype == DType::UInt8 && this->dtype() == DType::Int64;
    const double least = wraps ? -255 : lowest(dtype).to_double();
    fits = least <= value && value <= highest(dtype).to_double();
  }
  check(fits, "value {} cannot be converted to type {} without overflow", value, dtype);
}

}  // namespace pumice
