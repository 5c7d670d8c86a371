#include "graph/fft.h"

#include <bit>

#include "base/error.h"
#include "expr/complex.h"
#include "graph/builder.h"
#include "kernels/fft/fft.h"

namespace pumice::graph {
namespace {

class FftPrimitive : public Primitive {
 public:
  explicit FftPrimitive(std::int64_t dim) : dim_(dim) {}

  bool fuses_inputs() const override { return true; }

  void describe(Hasher& hasher) const override { hasher << "fft" << dim_; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_fft(launches, dim_, inputs[0], outputs[0]);
  }

 private:
  std::int64_t dim_;
};

// 0, 1, ..., count - 1 along a dim of x.
Value along(const Value& x, std::int64_t dim, std::int64_t count, DType dtype) {
  Shape sizes(x.rank(), 1);
  sizes[dim] = count;
  return coordinate(x.graph(), sizes, dim, dtype);
}

// e^(-2 pi i k / n), for k < n.
Value root(const Value& k, std::int64_t n) {
  return map(unit_phasor, cast(k, DType::Float32) / -n);
}

Value in_one_pass(const Value& x, std::int64_t dim, std::int64_t kept) {
  Shape sizes = x.sizes();
  sizes[dim] = kept;
  return kernel(std::make_shared<FftPrimitive>(dim), {x}, x.dtype(), Layout::contiguous(sizes));
}

// Cooley and Tukey's split, into transforms down the columns and along the rows of a matrix.
Value in_two_passes(const Value& x, std::int64_t dim, const Ints& factors) {
  const std::int64_t length = x.size(dim);
  std::int64_t rows = 1;
  for (const std::int64_t factor : factors) {
    if (rows * factor * rows * factor <= length) rows *= factor;
  }
  const std::int64_t columns = length / rows;
  Shape sizes = x.sizes();
  sizes[dim] = columns;
  sizes.insert(sizes.begin() + dim, rows);
  const Value matrix = fft(reshape(x, sizes), dim, rows);
  const Value steps =
      along(matrix, dim, rows, DType::Int32) * along(matrix, dim + 1, columns, DType::Int32);
  const Value both = fft(matrix * root(steps, length), dim + 1, columns);
  return reshape(transpose(both, dim, dim + 1), x.sizes());
}

// Bluestein's algorithm: any transform is a convolution with a chirp, at a length that suits us.
Value by_convolution(const Value& x, std::int64_t dim) {
  Graph& graph = x.graph();
  const std::int64_t length = x.size(dim);
  const auto padded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * length - 1));
  const auto phase = [](const Expr& k, const Expr& whole, const Expr& period) {
    const Expr distance = minimum(k, whole - k);
    return fmod(distance * distance, period);
  };
  const Value chirp =
      root(map(phase, along(x, dim, padded, DType::Int64), graph.number(padded, DType::Int64),
               graph.number(2 * length, DType::Int64)),
           2 * length);
  const Value head = narrow(chirp, dim, 0, length);

  Shape sizes = x.sizes();
  sizes[dim] = padded;
  const Value whole{.layout = Layout::contiguous(sizes)};
  const Value signal = assemble(
      x.dtype(), whole.layout, {x * head, graph.number(0, x.dtype())},
      {narrow(whole, dim, 0, length).layout, narrow(whole, dim, length, padded - length).layout});
  const Value response = fft(map(conjugate, chirp), dim, padded) / padded;
  return narrow(inverse_fft(fft(signal, dim, padded) * response, dim), dim, 0, length) * head;
}

}  // namespace

Value fft(const Value& x, std::int64_t dim, std::int64_t kept) {
  const std::int64_t length = x.size(dim);
  check(length <= 1 << 29, Fault::Unsupported, "a transform of {} points is too long", length);
  if (length == 1 || x.numel() == 0) return narrow(x, dim, 0, kept);
  const Ints factors = kernels::prime_factors(length);
  if (factors.back() > kernels::kLargestFftFactor)
    return narrow(by_convolution(x, dim), dim, 0, kept);
  // A workgroup holds only one long line, so its loads are coalesced only along that line.
  const bool is_one_pass =
      length <= kernels::kLongestFft || (kernels::fft_parts(length) > 0 && x.strides()[dim] == 1);
  if (!is_one_pass) return narrow(in_two_passes(x, dim, factors), dim, 0, kept);
  return in_one_pass(x, dim, kept);
}

Value real_fft(const Value& x, std::int64_t dim) {
  const std::int64_t half = x.size(dim) / 2;
  if (x.size(dim) % 2 != 0 || half < 2 || half > kernels::kLongestFft || x.numel() == 0 ||
      kernels::prime_factors(half).back() > kernels::kLargestFftFactor) {
    return fft(cast(x, DType::Complex64), dim, half + 1);
  }
  const Value pairs = map(complex, narrow(x, dim, 0, half, 2), narrow(x, dim, 1, half, 2));
  return in_one_pass(pairs, dim, half + 1);
}

Value inverse_fft(const Value& x, std::int64_t dim) {
  return map(conjugate, fft(map(conjugate, x), dim, x.size(dim)));
}

}  // namespace pumice::graph
