// The three transforms that all of torch.fft comes down to.
#include "graph/fft.h"

#include <cmath>

#include "expr/complex.h"
#include "ops/sampling.h"

namespace pumice::ops {
namespace {

// In PyTorch's order.
enum class Scaling : std::uint8_t { None, ByRoot, ByLength };

// In the given order, since the last is the one that a real transform halves.
Dims checked_dims(const Value& self, Dims dims, DType dtype) {
  check(self.dtype() != DType::Float64, Fault::Unsupported, "complex128 has no kernels");
  check(self.dtype() == dtype, "expected {}, got {}", dtype, self.dtype());
  wrap_dims(dims, self.rank());
  for (std::int64_t& dim : dims) dim = wrap_dim(dim, self.rank());
  check(dims.empty() || (self.rank() > 0 && numel(pick(self.sizes(), dims)) > 0),
        "dims {} of sizes {} have no points to transform", dims, self.sizes());
  return dims;
}

Value scaled(const Value& x, Scaling scaling, std::int64_t points) {
  if (scaling == Scaling::None) return contiguous(x);
  const auto count = static_cast<double>(points);
  const auto times = [](const Expr& z, const Expr& k) {
    return is_complex(z.dtype()) ? complex(real_part(z) * k, imaginary_part(z) * k) : z * k;
  };
  const double factor = 1 / (scaling == Scaling::ByRoot ? std::sqrt(count) : count);
  return contiguous(map(times, x, x.graph().number(factor, DType::Float32)));
}

Value transformed(Value x, const Dims& dims, bool is_forward) {
  for (const std::int64_t dim : dims)
    x = is_forward ? fft(x, dim, x.size(dim)) : inverse_fft(x, dim);
  return x;
}

Value complex_to_complex(const Value& self, const Dims& given, Scaling scaling, bool is_forward) {
  const Dims dims = checked_dims(self, given, DType::Complex64);
  return scaled(transformed(self, dims, is_forward), scaling, numel(pick(self.sizes(), dims)));
}

Value real_to_complex(const Value& self, const Dims& given, Scaling scaling, bool is_onesided) {
  const Dims dims = checked_dims(self, given, DType::Float32);
  check(!dims.empty(), "needs at least one dim");
  const std::int64_t last = dims.back();
  const Value half =
      is_onesided ? real_fft(self, last) : fft(cast(self, DType::Complex64), last, self.size(last));
  return scaled(transformed(half, {dims.begin(), dims.end() - 1}, true), scaling,
                numel(pick(self.sizes(), dims)));
}

Value complex_to_real(const Value& self, const Dims& given, Scaling scaling, std::int64_t length) {
  const Dims dims = checked_dims(self, given, DType::Complex64);
  check(!dims.empty() && length > 0 && self.size(dims.back()) > length / 2,
        "dims {} of sizes {} do not hold half of {} points", dims, self.sizes(), length);
  const Value half = transformed(self, {dims.begin(), dims.end() - 1}, false);
  // The missing frequencies mirror the others.
  const Value k = places(self.graph(), length, dims.back(), self.rank());
  const Value mirror = whole_number(self.graph(), length) - k;
  const auto nearer = [](const Expr& a, const Expr& b) { return minimum(a, b); };
  const auto reflected = [](const Expr& z, const Expr& own, const Expr& other) {
    return where(other < own, conjugate(z), z);
  };
  const Value whole =
      map(reflected, look_up(half, {dims.back()}, {map(nearer, k, mirror)}), k, mirror);
  return scaled(cast(inverse_fft(whole, dims.back()), DType::Float32), scaling,
                numel(pick(whole.sizes(), dims)));
}

const Family kFft([](Registry& ops) {
  ops.define("_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
             complex_to_complex);
  ops.define("_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
             real_to_complex);
  ops.define("_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
             complex_to_real);
});

}  // namespace
}  // namespace pumice::ops
