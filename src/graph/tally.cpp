#include "graph/tally.h"

#include <bit>
#include <cmath>

#include "expr/bits.h"
#include "graph/bounds.h"
#include "graph/places.h"
#include "kernels/tally/tally.h"

namespace pumice::graph {
namespace {

using kernels::Tally;

constexpr int kFractionBits = 23;
constexpr int kInfinityBits = 0x7f800000;

class TallyPrimitive : public Primitive {
 public:
  explicit TallyPrimitive(Tally tally) : tally_(tally) {}

  bool fuses_inputs() const override { return true; }

  void describe(Hasher& hasher) const override { hasher << "tally" << tally_; }

  void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
            std::span<const kernels::Body> outputs) const override {
    kernels::plan_tally(launches, tally_, inputs[0], inputs[1], outputs[0]);
  }

 private:
  Tally tally_;
};

Value tally_integers(Tally tally, const Value& keys, const Value& terms, std::int64_t bins) {
  check_agreement(terms.sizes(), keys.sizes());
  if (keys.numel() == 0 || bins == 0) return full(keys.graph(), {bins}, 0, terms.dtype());
  const Dims order = keys.layout.order();
  return kernel(std::make_shared<TallyPrimitive>(tally),
                {permute(keys, order), permute(terms, order)}, terms.dtype(),
                Layout::contiguous({bins}));
}

// As unsigned numbers, codes rise towards the extreme, with NaN last. No float's code is 0.
Value extremes(Reduction reduction, const Value& keys, const Value& terms, std::int64_t bins) {
  const DType dtype = terms.dtype();
  const int flip = reduction == Reduction::Max ? INT32_MIN : INT32_MAX;
  const auto in_order = [](const Expr& bits) { return where(bits < 0, bits ^ INT32_MAX, bits); };
  const auto encode = [&](const Expr& x) {
    return is_floating(dtype) ? where(isnan(x), -1, in_order(bits_of(x)) ^ flip) : x ^ flip;
  };
  const auto decode = [&](const Expr& code) {
    if (!is_floating(dtype)) return code ^ flip;
    return where(code == 0, Expr::constant(identity(reduction, dtype), dtype),
                 float_with_bits(in_order(code ^ flip)));
  };
  return map(decode, tally_integers(Tally::UnsignedMax, keys, map(encode, terms), bins));
}

Expr size_bits(const Expr& x) { return bits_of(x) & INT32_MAX; }
Expr exponent_of(const Expr& bits) { return maximum((bits >> kFractionBits) & 0xff, 1); }

// A term in units that give the bin's peak `spare` more bits than a float has. If the peak is not
// finite, the two words count the infinities of each sign instead.
Expr to_units(const Expr& x, const Expr& peak, const Expr& spare) {
  const auto wide = [](const Expr& a) { return cast(a, DType::Int64); };
  const Expr bits = size_bits(x);
  const Expr digits = bits - ((exponent_of(bits) - 1) << kFractionBits);
  const Expr size = wide(digits) << wide(spare) >> wide(exponent_of(peak) - exponent_of(bits));
  const Expr infinities = wide(isinf(x)) << wide(where(signbit(x), 32, 0));
  return where(peak < kInfinityBits, where(signbit(x), -size, size), infinities);
}

// An empty bin gives -0, which leaves whatever it is added to as it is.
Expr from_units(const Expr& total, const Expr& peak, const Expr& unit) {
  const Expr finite =
      cast(total, DType::Float32) * unit * float_with_bits(exponent_of(peak) << kFractionBits);
  const Expr has_positive = cast(total, DType::Int32) != 0;
  const Expr has_negative = (total >> 32) != 0;
  const Expr other = where((peak > kInfinityBits) | (has_positive & has_negative), NAN,
                           where(has_positive, INFINITY, -INFINITY));
  return where(peak < kInfinityBits, where(total == 0, -0.0, finite), other);
}

// Terms near the greatest of all are whole numbers of one unit, and take one atomic each. The rest,
// which are mostly few, take a unit from the greatest of them in their own bin.
Value float_sums(const Value& keys, const Value& terms, std::int64_t bins) {
  Graph& graph = keys.graph();
  // Were every term in one bin, their sum would still fit.
  const int spare_bits = 62 - kFractionBits - std::bit_width<std::uint64_t>(keys.numel());
  const Value spare = graph.number(spare_bits, DType::Int32);
  const Value unit = graph.number(std::ldexp(1.0, -kFractionBits - spare_bits), DType::Float32);

  const auto finite_size = [](const Expr& x) {
    return where(size_bits(x) < kInfinityBits, size_bits(x), 0);
  };
  const Value top = reduce(Reduction::Max, map(finite_size, terms), all_dims(terms.rank()), false);
  const auto is_near = [](const Expr& x, const Expr& peak, const Expr& room) {
    return (size_bits(x) < kInfinityBits) & (exponent_of(peak) - exponent_of(size_bits(x)) <= room);
  };
  const auto near_units = [&](const Expr& x, const Expr& peak, const Expr& room) {
    return where(is_near(x, peak, room), to_units(x, peak, room), 0);
  };
  const Value near = tally_integers(Tally::Sum, keys, map(near_units, terms, top, spare), bins);

  const auto far_size = [&](const Expr& x, const Expr& peak, const Expr& room) {
    return where(is_near(x, peak, room), 0, size_bits(x));
  };
  const Value peaks =
      tally_integers(Tally::UnsignedMax, keys, map(far_size, terms, top, spare), bins);
  const auto own_bin = [&](const Expr& key, const Expr& last, const Expr& x, const Expr& peak,
                           const Expr& room) {
    return where(is_near(x, peak, room), 0, minimum(maximum(key, 0), last));
  };
  const Value own_bins =
      map(own_bin, keys, graph.number(bins - 1, DType::Int32), terms, top, spare);
  const Value own_peaks = take_at(peaks, Places::across({bins}, {0}, {own_bins}, 0, false));
  const auto far_units = [&](const Expr& x, const Expr& peak, const Expr& own, const Expr& room) {
    return where(is_near(x, peak, room), 0, to_units(x, own, room));
  };
  const Value far =
      tally_integers(Tally::Sum, keys, map(far_units, terms, top, own_peaks, spare), bins);
  return map(from_units, near, top, unit) + map(from_units, far, peaks, unit);
}

}  // namespace

Value histogram(const Value& keys, std::int64_t bins) {
  return tally_integers(Tally::Sum, keys, full(keys.graph(), keys.sizes(), 1, DType::Int32), bins);
}

bool can_tally(Reduction reduction, DType dtype) {
  if (dtype == DType::Int64) return reduction == Reduction::Sum;
  return (dtype == DType::Int32 || dtype == DType::Float32) && reduction != Reduction::Product;
}

Value tally(Reduction reduction, const Value& keys, const Value& terms, std::int64_t bins) {
  if (reduction != Reduction::Sum) return extremes(reduction, keys, terms, bins);
  return is_floating(terms.dtype()) ? float_sums(keys, terms, bins)
                                    : tally_integers(Tally::Sum, keys, terms, bins);
}

}  // namespace pumice::graph
