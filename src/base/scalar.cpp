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
  return std::holds_alternative<bool>(value_) ? DType::Bool : DType::Int64;
}

double Scalar::to_double() const {
  return std::visit([](auto value) { return static_cast<double>(value); }, value_);
}

std::int64_t Scalar::to_int() const {
  if (dtype() == DType::Float64 && !(std::abs(to_double()) < 0x1p63)) {
    return std::numeric_limits<std::int64_t>::min();
  }
  return std::visit([](auto value) { return static_cast<std::int64_t>(value); }, value_);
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
      return std::visit(
          [](auto value) { return std::bit_cast<std::uint32_t>(static_cast<float>(value)); },
          value_);
    default:
      return std::bit_cast<std::uint64_t>(to_double());
  }
}

void Scalar::check_fits(DType dtype) const {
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
