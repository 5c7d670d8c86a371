// torch.einsum, which files hold and eager mode takes apart by itself.
#include <algorithm>
#include <cctype>

#include "ops/matmul.h"
#include "ops/promotion.h"

namespace pumice::ops {
namespace {

// A letter's code, or a negative number for a dim of the ellipsis, counted from its end.
using Subscripts = Ints;

Subscripts parse_term(std::string_view term, std::int64_t hidden) {
  Subscripts labels;
  for (std::size_t i = 0; i < term.size(); ++i) {
    if (term.substr(i).starts_with("...")) {
      for (std::int64_t dim = -hidden; dim < 0; ++dim) labels.push_back(dim);
      i += 2;
    } else {
      check(std::isalpha(static_cast<unsigned char>(term[i])) != 0, "'{}' is not a subscript",
            term[i]);
      labels.push_back(term[i]);
    }
  }
  return labels;
}

struct Equation {
  std::vector<Subscripts> operands;
  Subscripts all;  // the result's, and then those that are summed
  std::int64_t kept;
};

Equation parse(std::string text, const Values& tensors) {
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow) + ',';
  check(std::ranges::count(left, ',') == std::ssize(tensors), "'{}' does not name {} operands",
        text, tensors.size());
  Equation equation;
  Subscripts seen;
  for (std::size_t start = 0; const Value& x : tensors) {
    const std::string_view term =
        std::string_view(left).substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const Subscripts labels = parse_term(term, x.rank() - std::ssize(parse_term(term, 0)));
    check(std::ssize(labels) == x.rank(), "'{}' does not suit sizes {}", term, x.sizes());
    seen.insert(seen.end(), labels.begin(), labels.end());
    equation.operands.push_back(labels);
  }
  std::ranges::sort(seen);
  Subscripts& all = equation.all;
  const auto add = [&](std::int64_t label) {
    if (std::ranges::count(all, label) == 0) all.push_back(label);
  };
  if (arrow != std::string::npos) {
    const std::int64_t hidden = seen.empty() ? 0 : std::max<std::int64_t>(-seen[0], 0);
    for (const std::int64_t label : parse_term(text.substr(arrow + 2), hidden)) {
      check(std::ranges::count(seen, label) > 0 && std::ranges::count(all, label) == 0,
            "the result of '{}' has a subscript twice, or one that no operand has", text);
      add(label);
    }
  } else {
    for (const std::int64_t label : seen) {
      if (label < 0 || std::ranges::count(seen, label) == 1) add(label);
    }
  }
  equation.kept = std::ssize(all);
  std::ranges::for_each(seen, add);
  return equation;
}

// A view with one dim for each label. A repeated label takes a diagonal.
Value aligned(const Value& x, const Subscripts& own, const Subscripts& all) {
  Layout layout{Shape(all.size(), 1), Strides(all.size(), 0), x.layout.offset};
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) {
    check(x.size(dim) == x.size(std::ranges::find(own, own[dim]) - own.begin()),
          "a repeated subscript has different sizes in {}", x.sizes());
    const std::int64_t place = std::ranges::find(all, own[dim]) - all.begin();
    layout.sizes[place] = x.size(dim);
    layout.strides[place] += x.strides()[dim];
  }
  return x.with(layout);
}

Value summed(const Value& x, const Dims& dims) {
  return dims.empty() ? x : cast(reduce(Reduction::Sum, widen(x), dims, true), x.dtype());
}

// The product of two aligned values, summed over `dims`.
Value contract(Value a, Value b, const Dims& dims) {
  Dims batch;
  Dims rows;
  Dims columns;
  Dims inner;
  Shape sizes = broadcast_shapes(a.sizes(), b.sizes());
  for (const std::int64_t dim : all_dims(a.rank())) {
    const bool is_summed = std::ranges::count(dims, dim) > 0;
    if (is_summed && a.size(dim) != b.size(dim)) {
      a = summed(a, {dim});
      b = summed(b, {dim});
    }
    (is_summed                    ? inner
     : a.size(dim) == b.size(dim) ? batch
     : b.size(dim) == 1           ? rows
                                  : columns)
        .push_back(dim);
    if (is_summed) sizes[dim] = 1;
  }
  const auto in_order = [&](const Dims& first, const Dims& second, const Dims& last) {
    Dims order = batch;
    for (const Dims& group : {first, second, last})
      order.insert(order.end(), group.begin(), group.end());
    return order;
  };
  const auto matrices = [&](const Value& x, const Dims& down, const Dims& across,
                            const Dims& ones) {
    const auto extent = [&](const Dims& group) { return numel(pick(x.sizes(), group)); };
    return reshape(permute(x, in_order(down, across, ones)),
                   {extent(batch), extent(down), extent(across)});
  };
  const Value product =
      matrix_product(matrices(a, rows, inner, columns), matrices(b, inner, columns, rows));
  Layout layout = Layout::dense(sizes, in_order(rows, columns, inner));
  layout.offset = product.layout.offset;
  return product.with(layout);
}

Value einsum(const std::string& text, const Values& tensors, Unused /*path*/) {
  const Equation equation = parse(text, tensors);
  const DType dtype = result_type(tensors);
  // The dims that no operand after number i has.
  const auto finished = [&](std::size_t i) {
    Dims dims;
    for (std::int64_t dim = equation.kept; dim < std::ssize(equation.all); ++dim) {
      const auto has = [&](const Subscripts& own) {
        return std::ranges::count(own, equation.all[dim]) > 0;
      };
      if (std::ranges::none_of(std::span(equation.operands).subspan(i + 1), has))
        dims.push_back(dim);
    }
    return dims;
  };
  Value result;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Value x = aligned(cast(tensors[i], dtype), equation.operands[i], equation.all);
    result = i == 0 ? summed(x, finished(0)) : contract(result, x, finished(i));
  }
  return permute(result, all_dims(equation.kept));
}

const Family kEinsum([](Registry& ops) {
  ops.define("einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor", einsum);
});

}  // namespace
}  // namespace pumice::ops
