#include "graph/builder.h"

#include <algorithm>

#include "base/error.h"
#include "graph/layout.h"

namespace pumice::graph {
namespace {

// Positive if dim `inner` should nest outside dim `outer` after all, negative if not, and zero if
// no input says. Earlier inputs have the first say.
int should_swap(const Values& inputs, std::int64_t inner, std::int64_t outer) {
  for (const Value& input : inputs) {
    const std::int64_t a = std::abs(input.strides()[inner]);
    const std::int64_t b = std::abs(input.strides()[outer]);
    if (a == 0 || b == 0) continue;
    if (a != b) return a > b ? 1 : -1;
    if (input.sizes()[inner] > input.sizes()[outer]) return 1;
  }
  return 0;
}

// The nesting of dims that PyTorch gives the result of an elementwise op, outermost first.
Dims shared_order(Values inputs) {
  Dims order = all_dims(inputs[0].rank());
  const auto is_row_major = [](const Value& x) { return x.layout.is_contiguous(); };
  if (std::ranges::all_of(inputs, is_row_major)) return order;
  std::ranges::stable_partition(inputs, stays_channels_last);
  // An insertion sort, because broadcast dims leave the comparison without a total order.
  for (auto next = order.rbegin(); next != order.rend(); ++next) {
    auto moving = next;
    for (auto other = next; other-- != order.rbegin();) {
      const int verdict = should_swap(inputs, *other, *moving);
      if (verdict < 0) break;
      if (verdict > 0) std::iter_swap(other, std::exchange(moving, other));
    }
  }
  return order;
}

}  // namespace

Value map_all(const Values& inputs, const std::function<Expr(std::span<const Expr>)>& function) {
  Shape sizes;
  for (const Value& input : inputs) sizes = broadcast_shapes(sizes, input.sizes());
  Values expanded;
  SmallVector<Expr, 3> arguments;
  for (const Value& input : inputs) {
    arguments.push_back(Expr::argument(static_cast<int>(expanded.size()), input.dtype()));
    expanded.push_back(expand(input, sizes));
  }
  const Expr expr = function({arguments.data(), arguments.size()});
  const Layout layout = Layout::dense(sizes, shared_order(expanded));
  return inputs[0].graph().add(expr.dtype(), layout, Map{expr}, std::move(expanded));
}

Value copy(const Value& x, const Dims& order) {
  const Map same{Expr::argument(0, x.dtype())};
  return x.graph().add(x.dtype(), Layout::dense(x.sizes(), order), same, {x});
}

Value copy(const Value& x) { return copy(x, shared_order({x})); }

Value arranged(const Value& x, const Dims& order) {
  return x.layout.permuted(order).is_contiguous() ? x : copy(x, order);
}

Value packed(const Value& weight, const Dims& order) {
  const Passes& passes = weight.graph().passes();
  const bool folds = passes.folding && passes.packing && weight.node->is_steady;
  return folds && !weight.layout.is_expanded() ? arranged(weight, order) : weight;
}

Value contiguous(const Value& x) { return arranged(x, all_dims(x.rank())); }

Value reshape(const Value& x, const Shape& sizes) {
  if (std::optional<Layout> viewed = x.layout.viewed(sizes)) return x.with(std::move(*viewed));
  return reshape(contiguous(x), sizes);
}

Value cast(const Value& x, DType dtype) {
  if (x.dtype() == dtype) return x.with(x.layout);
  // The host converts a scalar that it holds exactly, so that the GPU needs no float64 for it.
  const bool is_exact = x.is_number || x.dtype() == DType::Float64;
  const auto* parameter = x.node->as<Parameter>();
  const auto* number = x.node->as<Number>();
  if (is_exact && parameter) return expand(x.graph().parameter(parameter->index, dtype), x.sizes());
  if (is_exact && number) return full(x.graph(), x.sizes(), number->value, dtype);
  return map([&](const Expr& a) { return cast(a, dtype); }, x);
}

Value full(Graph& graph, const Shape& sizes, const Scalar& value, DType dtype) {
  return expand(graph.number(value, dtype), sizes);
}

Value coordinate(Graph& graph, const Shape& sizes, std::int64_t dim, DType dtype) {
  Layout layout{sizes, Strides(sizes.size(), 0)};
  layout.strides[dim] = 1;
  return graph.add(dtype, Layout::contiguous({sizes[dim]}), Iota{}).with(layout);
}

Value operator+(const Value& a, const Value& b) { return map(std::plus(), a, b); }
Value operator-(const Value& a, const Value& b) { return map(std::minus(), a, b); }
Value operator*(const Value& a, const Value& b) { return map(std::multiplies(), a, b); }
Value operator/(const Value& a, const Value& b) { return map(std::divides(), a, b); }
Value operator*(const Value& a, const Scalar& b) { return a * a.graph().number(b, a.dtype()); }
Value operator/(const Value& a, const Scalar& b) { return a / a.graph().number(b, a.dtype()); }

Value reduce(Reduction reduction, const Value& x, const Dims& dims, bool keepdim) {
  if (x.rank() == 0 && !dims.empty()) return reduce(reduction, x, {}, false);
  const bool finds_index = reduction == Reduction::ArgMax || reduction == Reduction::ArgMin;
  const DType dtype = finds_index ? DType::Int64 : x.dtype();
  const std::int64_t length = numel(pick(x.sizes(), dims));
  const Shape kept = pick(x.sizes(), other_dims(dims, x.rank()));

  Value result;
  if (length > 1) {
    result = x.graph().add(dtype, Layout::contiguous(kept), Reduce{reduction, dims}, {x});
  } else if (length == 1 && !finds_index) {
    result = contiguous(reshape(x, kept));
  } else {
    result = contiguous(full(x.graph(), kept, identity(reduction, dtype), dtype));
  }
  if (!keepdim) return result;
  Shape sizes = x.sizes();
  for (const std::int64_t dim : dims) sizes[dim] = 1;
  return reshape(result, sizes);
}

Value gather(const Value& start, const Values& indices, Gather steps) {
  Values inputs{start};
  for (const Value& index : indices) inputs.push_back(expand(index, start.sizes()));
  for (const Gather::Step& step : steps.steps) {
    check(step.size > 0 || start.numel() == 0, Fault::Index, "cannot index a dim of size 0");
  }
  return start.graph().add(start.dtype(), Layout::contiguous(start.sizes()), std::move(steps),
                           std::move(inputs));
}

Value assemble(DType dtype, const Layout& layout, const Values& pieces,
               std::vector<Layout> regions) {
  Values inputs;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    inputs.push_back(expand(cast(pieces[i], dtype), regions[i].sizes));
  }
  return pieces[0].graph().add(dtype, layout, Assemble{std::move(regions)}, std::move(inputs));
}

Value update(const Value& base, const Layout& start, const Value& value, const Values& indices,
             Gather steps) {
  const Layout& whole = base.node->layout;
  if (indices.empty() && start.is_dense() && start.numel() == whole.numel()) {
    const bool is_already_so = value.layout == start && value.node->layout.numel() == whole.numel();
    return (is_already_so ? value : copy(value, start.order())).with(base.layout);
  }
  Values inputs{base.with(whole), expand(value, start.sizes)};
  for (const Value& index : indices) inputs.push_back(expand(index, start.sizes));
  const Assemble assemble{{whole, start}, std::move(steps)};
  return base.graph().add(base.dtype(), whole, assemble, std::move(inputs)).with(base.layout);
}

Value kernel(std::shared_ptr<const Primitive> primitive, const Values& inputs, DType dtype,
             const Layout& layout) {
  return inputs[0].graph().add(dtype, layout, Kernel{std::move(primitive)}, inputs);
}

Value extra_output(const Value& result, DType dtype, const Layout& layout) {
  Value extra = result.graph().add(dtype, layout, Extra{result.node});
  std::get<Kernel>(result.node->operation).extra = extra.node;
  return extra;
}

}  // namespace pumice::graph
