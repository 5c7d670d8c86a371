// Distances between points, cross products and traces.
#include <cmath>

#include "ops/call.h"
#include "ops/reductions.h"
#include "ops/sampling.h"
#include "ops/views.h"

namespace pumice::ops {
namespace {

constexpr std::optional<bool> kUnsaid;

// Along the last dim, widened.
Value distance(const Value& a, const Value& b, double p) {
  check(p >= 0, "p must not be negative, got {}", p);
  const Value gap = widen(a) - widen(b);
  return call("linalg_vector_norm", gap, gap.size(-1) == 0 ? 1 : p, Ints{-1}, false, kUnsaid);
}

void check_points(const Value& x1, const Value& x2) {
  check(x1.rank() >= 2 && x2.rank() >= 2 && x1.size(-1) == x2.size(-1),
        "needs two matrices with as many columns, got sizes {} and {}", x1.sizes(), x2.sizes());
  check(is_floating(x1.dtype()) && x1.dtype() == x2.dtype(),
        "needs one floating dtype, got {} and {}", x1.dtype(), x2.dtype());
}

Value cdist(const Value& x1, const Value& x2, double p, Unused /*compute_mode*/) {
  check_points(x1, x2);
  const Value result = distance(unsqueeze(x1, x1.rank() - 1), unsqueeze(x2, x2.rank() - 2), p);
  return cast(result, x1.dtype());
}

Value cdist_backward(const Value& grad, const Value& x1, const Value& x2, double p,
                     const Value& distances) {
  check_points(x1, x2);
  const auto slope = [&](const Expr& gap, const Expr& whole, const Expr& power) {
    Expr sign = cast(gap > 0, gap.dtype()) - cast(gap < 0, gap.dtype());
    if (p == 0) return Expr::constant(0, gap.dtype());
    if (std::isinf(p)) return where(abs(gap) == whole, sign, 0);
    if (p == 1) return sign;
    return where(gap == 0, 0, p == 2 ? gap / whole : sign * pow(abs(gap) / whole, power));
  };
  const auto per_pair = [](const Value& x) { return unsqueeze(widen(x), x.rank()); };
  const Value gaps = widen(unsqueeze(x1, x1.rank() - 1)) - widen(unsqueeze(x2, x2.rank() - 2));
  const Value power = x1.graph().number(p - 1, gaps.dtype());
  const Value terms = per_pair(grad) * map(slope, gaps, per_pair(distances), power);
  return cast(reduce(Reduction::Sum, terms, {terms.rank() - 2}, false), x1.dtype());
}

std::int64_t pair_count(const Value& points) {
  check(points.rank() == 2, "needs a matrix, got sizes {}", points.sizes());
  check_floating(points, Fault::Runtime);
  const std::int64_t n = points.size(0);
  check(n == 0 || n <= INT32_MAX / n, Fault::Unsupported, "{} points have too many pairs", n);
  return n * (n - 1) / 2;
}

Value pdist(const Value& self, double p) {
  Graph& graph = self.graph();
  const std::int64_t pairs = pair_count(self);
  // Counted from the end, the pairs fill a triangle whose row t has t + 1 of them.
  const Value k = whole_number(graph, pairs - 1) - places(graph, pairs, 0, 2);
  const auto row_of = [](const Expr& i) {
    const Expr guess = cast(sqrt(2 * cast(i, DType::Float32)), DType::Int32);
    return where(guess * (guess + 1) / 2 > i, guess - 1, guess);
  };
  const Value row = map(row_of, k);
  const Value last = whole_number(graph, self.size(0) - 1);
  const Value first = last - row - whole_number(graph, 1);
  const Value second = last - k + (row * row + row) / 2;
  return cast(distance(look_up(self, {0}, {first}), look_up(self, {0}, {second}), p), self.dtype());
}

Value pdist_backward(const Value& grad, const Value& self, double p, const Value& distances) {
  Graph& graph = self.graph();
  const std::int64_t pairs = pair_count(self);
  check(grad.sizes() == Shape{pairs} && distances.sizes() == Shape{pairs},
        "expected {} distances and gradients, got sizes {} and {}", pairs, distances.sizes(),
        grad.sizes());
  if (pairs == 0) return full(graph, self.sizes(), 0, self.dtype());
  // A point's pair with itself has no gap, so what it reads does not count.
  const auto pair_of = [](const Expr& i, const Expr& j, const Expr& n) {
    const Expr low = minimum(i, j);
    return maximum(low * (2 * n - low - 3) / 2 + maximum(i, j) - 1, 0);
  };
  const std::int64_t n = self.size(0);
  const Value pair =
      map(pair_of, places(graph, n, 0, 2), places(graph, n, 1, 2), whole_number(graph, n));
  return cdist_backward(look_up(grad, {0}, {pair}), self, self, p, look_up(distances, {0}, {pair}));
}

Value cross(const Value& self, const Value& other, std::int64_t dim) {
  check(self.rank() == other.rank() && self.size(dim) == 3 && other.size(dim) == 3,
        "needs tensors of one rank whose dim {} has size 3, got sizes {} and {}", dim, self.sizes(),
        other.sizes());
  check(self.dtype() == other.dtype(), "the dtypes differ: {} and {}", self.dtype(), other.dtype());
  dim = wrap_dim(dim, self.rank());
  const auto rolled = [&](const Value& x, int by) {
    const auto next = [&](const Expr& i) { return where(i < 3 - by, i + by, i + by - 3); };
    return widen(look_up(x, {dim}, {map(next, places(x.graph(), 3, dim, x.rank()))}));
  };
  return cast(rolled(self, 1) * rolled(other, 2) - rolled(self, 2) * rolled(other, 1),
              self.dtype());
}

Value trace(const Value& self) {
  check(self.rank() == 2, "needs a matrix, got sizes {}", self.sizes());
  return call("sum", diagonal(self, 0, 0, 1), kUnsaid);
}

const Family kGeometry([](Registry& ops) {
  ops.define("cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor", cdist);
  ops.define("_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor", cdist);
  ops.define(
      "_cdist_backward(Tensor grad_output, Tensor x1, Tensor x2, float p, Tensor cdist) -> Tensor",
      cdist_backward);
  ops.define("_pdist_forward(Tensor self, float p=2.) -> Tensor", pdist);
  ops.define("_pdist_backward(Tensor grad_output, Tensor self, float p, Tensor pdist) -> Tensor",
             pdist_backward);
  ops.define("linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor", cross);
  ops.define("trace(Tensor self) -> Tensor", trace);
});

}  // namespace
}  // namespace pumice::ops
