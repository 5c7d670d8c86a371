// A number on the host, as Python has them.
#pragma once

#include <concepts>
#include <cstdint>
#include <variant>

#include "base/dtype.h"

namespace pumice {

class Scalar {
 public:
  Scalar(bool value = false) : value_(value) {}
  Scalar(std::integral auto value) : value_(static_cast<std::int64_t>(value)) {}
  Scalar(std::floating_point auto value) : value_(static_cast<double>(value)) {}

  // In single precision, since only complex64 has kernels.
  static Scalar complex(float real, float imaginary);

  // The least and greatest values of a dtype: the infinities, for floats.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  // Bool, Int64, Float64 or Complex64.
  DType dtype() const;

  // A complex number throws Fault::Unsupported, here and in to_int.
  double to_double() const;
  // Truncates a float. NaN and floats out of range give the least int64, as x86 does.
  std::int64_t to_int() const;

  // The value as the bits of an element of `widened(dtype)`.
  std::uint64_t bits(DType dtype) const;

  // Throws if the dtype cannot hold the value, by PyTorch's rule.
  void check_fits(DType dtype) const;

  bool operator==(const Scalar&) const = default;

 private:
  struct Complex {
    float real;
    float imaginary;

    bool operator==(const Complex&) const = default;
  };

  std::variant<bool, std::int64_t, double, Complex> value_;
};

// Of a floating dtype.
double greatest_finite(DType dtype);

}  // namespace pumice
