// Builds the primitives that fuse with one another: maps, gathers, reductions and assemblies.
//
// These take wrapped dims and matching dtypes. Checking arguments and promoting types is the
// operators' job.
#pragma once

#include <functional>
#include <span>
#include <utility>

#include "graph/graph.h"
#include "graph/views.h"

namespace pumice::graph {

using kernels::Reduction;

// An expression over the broadcast inputs. The result's dims nest as theirs do, as in PyTorch.
Value map_all(const Values& inputs, const std::function<Expr(std::span<const Expr>)>& function);

// Calls a function of one Expr for each index.
template <class Function, std::size_t... I>
Expr apply(const Function& function, std::span<const Expr> x, std::index_sequence<I...>) {
  return function(x[I]...);
}

// map([](Expr a, Expr b) { return a * b + 1; }, a, b)
template <class Function, class... Inputs>
Value map(const Function& function, const Inputs&... inputs) {
  return map_all({inputs...}, [&](std::span<const Expr> x) {
    return apply(function, x, std::index_sequence_for<Inputs...>());
  });
}

// A new array with its dims nested in `order`, or else as the value's are.
Value copy(const Value& x, const Dims& order);
Value copy(const Value& x);
// The value itself if it is already laid out so, and otherwise a copy.
Value arranged(const Value& x, const Dims& order);
// The same if folding will make the copy ahead of time, and otherwise the value as it is.
Value packed(const Value& weight, const Dims& order);
Value contiguous(const Value& x);
// A view if strides allow one, and otherwise a view of a copy.
Value reshape(const Value& x, const Shape& sizes);

Value cast(const Value& x, DType dtype);
inline Value widen(const Value& x) { return cast(x, widened(x.dtype())); }

// `value` everywhere, as a view of one number.
Value full(Graph& graph, const Shape& sizes, const Scalar& value, DType dtype);
// Each element's coordinate along a dim, as an int32 or an int64.
Value coordinate(Graph& graph, const Shape& sizes, std::int64_t dim, DType dtype = DType::Int64);

// Arithmetic in a widened dtype. A number takes the value's dtype, and is not baked in.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator*(const Value& a, const Scalar& b);
Value operator/(const Value& a, const Scalar& b);

// Combines a value of a widened dtype along ascending dims. Over no elements, gives the identity.
Value reduce(Reduction reduction, const Value& x, const Dims& dims, bool keepdim);

// Reads `source` where indices[i] steps by steps[i]. `start` is where zero indices would read,
// with the result's sizes, and the indices broadcast to it. The result is contiguous.
Value gather(const Value& start, const Values& indices, Gather steps);

// A new array of this dense layout, with each piece in its region. Later pieces win.
Value assemble(DType dtype, const Layout& layout, const Values& pieces,
               std::vector<Layout> regions);

// A new version of `base`'s node, with `value` in the region that `start` views. Indices displace
// that region as in `gather`. Gives the view of it that `base` is of the old one.
Value update(const Value& base, const Layout& start, const Value& value, const Values& indices = {},
             Gather steps = {});

// Applies a primitive. `dtype` is widened: round the result with `cast`, which fuses into it.
Value kernel(std::shared_ptr<const Primitive> primitive, const Values& inputs, DType dtype,
             const Layout& layout);
// The second output of what `kernel` has just returned.
Value extra_output(const Value& result, DType dtype, const Layout& layout);

}  // namespace pumice::graph
