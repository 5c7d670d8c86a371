#include "ops/sampling.h"

namespace pumice::ops {
namespace {

// Up to here taps are written out. More would spill registers, so the first filter's are a
// reduction.
constexpr std::int64_t kMostUnrolledTaps = 9;

// Baked in, so that the shader compiler can fold what depends on it.
Value tap_number(Graph& graph, std::int64_t k) {
  return map([&](const Expr&) { return Expr::constant(k, DType::Int32); }, whole_number(graph, 0));
}

// `indices` are those that the filters before `filters` have chosen, for `dims`.
Value sum_of_taps(const Value& x, std::span<const Filter> filters, Dims dims, Values indices) {
  if (filters.empty()) return look_up(x, dims, indices);
  const Filter& filter = filters[0];
  dims.push_back(filter.dim);
  indices.emplace_back();
  Values terms;
  const auto add_term = [&](const Tap& tap) {
    indices.back() = tap.index;
    terms.insert(terms.end(), {sum_of_taps(x, filters.subspan(1), dims, indices), tap.weight});
  };
  std::int64_t taps = 1;
  for (const Filter& each : filters) taps *= each.taps;
  if (taps > kMostUnrolledTaps) {
    // Its taps lie along a new dim, outside those of the filters before it.
    add_term(filter.tap(places(x.graph(), filter.taps, 0, x.rank() + std::ssize(dims))));
    return reduce(Reduction::Sum, map(weighted, terms[0], terms[1]), {0}, false);
  }
  for (std::int64_t k = 0; k < filter.taps; ++k) {
    const auto [index, weight] = filter.tap(tap_number(x.graph(), k));
    add_term({index, weight.rank() > x.rank() ? select(weight, 0, k) : weight});
  }
  return map_all(terms, [](std::span<const Expr> term) {
    Expr sum = weighted(term[0], term[1]);
    for (std::size_t i = 2; i < term.size(); i += 2) sum = sum + weighted(term[i], term[i + 1]);
    return sum;
  });
}

}  // namespace

Value places(Graph& graph, std::int64_t count, std::int64_t dim, std::int64_t rank) {
  check(count <= INT32_MAX, Fault::Unsupported, "a dim of {} elements is too long", count);
  Shape sizes(rank, 1);
  sizes[dim] = count;
  return coordinate(graph, sizes, dim, DType::Int32);
}

Value whole_number(Graph& graph, std::int64_t value) {
  check(std::abs(value) <= INT32_MAX, Fault::Unsupported, "{} is too far for an index", value);
  return graph.number(value, DType::Int32);
}

Value look_up(const Value& x, const Dims& dims, const Values& indices) {
  Layout start = x.layout;
  Gather steps{.wraps = false};
  for (const std::int64_t dim : dims) {
    steps.steps.push_back({x.size(dim), x.strides()[dim]});
    start.sizes[dim] = 1;
    start.strides[dim] = 0;
  }
  Shape sizes = start.sizes;
  for (const Value& index : indices) sizes = broadcast_shapes(sizes, index.sizes());
  return gather(x.with(start.expanded(sizes)), indices, steps);
}

Expr cubic_weight(const Expr& distance, double sharpness) {
  const Expr x = abs(distance);
  const Expr near = ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1;
  return where(x < 1, near, where(x < 2, sharpness * (x - 1) * (x - 2) * (x - 2), 0));
}

Expr cubic_slope(const Expr& distance, double sharpness) {
  const Expr x = abs(distance);
  const Expr near = (3 * (sharpness + 2) * x - 2 * (sharpness + 3)) * x;
  const Expr slope = where(x < 1, near, where(x < 2, sharpness * (x - 2) * (3 * x - 4), 0));
  return where(distance < 0, -slope, slope);
}

Value filtered(const Value& x, std::span<const Filter> filters) {
  return sum_of_taps(x, filters, {}, {});
}

Tap tap_within(const Value& index, std::int64_t size, const Value& weight) {
  const auto masked = [](const Expr& i, const Expr& n, const Expr& w) {
    return where((i >= 0) & (i < n), w, 0);
  };
  const Value count = whole_number(index.graph(), size);
  return {map(clamped_index, index, count), map(masked, index, count, weight)};
}

}  // namespace pumice::ops
