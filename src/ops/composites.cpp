// Other names and forms of operators, which files hold and eager mode takes apart by itself.
#include "graph/bounds.h"
#include "ops/call.h"
#include "ops/elementwise.h"
#include "ops/rearrange.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;
using OptionalDims = std::optional<Ints>;

constexpr std::optional<bool> kNone;

Value tile(const Value& self, Ints repeats) {
  while (std::ssize(repeats) < self.rank()) repeats.insert(repeats.begin(), 1);
  return call("repeat", self, repeats);
}

Value outer(const Value& self, const Value& other) {
  check(self.rank() == 1 && other.rank() == 1, "needs two vectors, got sizes {} and {}",
        self.sizes(), other.sizes());
  return call("mul.Tensor", unsqueeze(self, 1), other);
}

Values meshgrid(Values tensors, const std::string& indexing) {
  check(indexing == "ij" || indexing == "xy", "indexing must be 'ij' or 'xy', got '{}'", indexing);
  Dims dims = all_dims(std::ssize(tensors));
  if (indexing == "xy" && dims.size() > 1) std::swap(dims[0], dims[1]);
  Shape sizes;
  for (const std::int64_t i : dims) sizes.push_back(tensors[i].numel());
  for (std::size_t i = 0; Value& x : tensors) {
    check(x.rank() <= 1, "needs vectors, got sizes {}", x.sizes());
    Shape own(sizes.size(), 1);
    own[dims[i++]] = x.numel();
    x = expand(reshape(x, own), sizes);
  }
  return tensors;
}

Values broadcast_tensors(Values tensors) {
  Shape sizes;
  for (const Value& x : tensors) sizes = broadcast_shapes(sizes, x.sizes());
  for (Value& x : tensors) x = expand(x, sizes);
  return tensors;
}

Value prelu_by_channel(const Value& self, const Value& weight) {
  Shape sizes(self.rank(), 1);
  if (self.rank() > 1) sizes[1] = weight.numel();
  check(weight.numel() == 1 || (self.rank() > 1 && weight.numel() == self.size(1)),
        "{} weights do not suit sizes {}", weight.numel(), self.sizes());
  return call("_prelu_kernel", self, reshape(weight, sizes));
}

Value selu(Graph& graph, const Value& self) {
  return call("elu", self, number_operand(graph, 1.6732632423543772),
              number_operand(graph, 1.0507009873554805), number_operand(graph, 1));
}

Value cosine_similarity(const Value& x1, const Value& x2, std::int64_t dim, double eps) {
  const DType dtype = promoted(Promote::OnlyFloat, {x1, x2});
  const Values both = broadcast_tensors({cast(x1, widened(dtype)), cast(x2, widened(dtype))});
  const auto unit = [&](const Value& x) {
    const Value size = call("linalg_vector_norm", x, 2, Ints{dim}, true, kNone);
    return x / call("clamp_min", size, number_operand(x.graph(), eps));
  };
  return cast(call("sum.dim_IntList", unit(both[0]) * unit(both[1]), Ints{dim}, false, kNone),
              dtype);
}

Value diff(const Value& self, std::int64_t n, std::int64_t dim, const OptionalValue& prepend,
           const OptionalValue& append) {
  check(self.rank() > 0 && n >= 0, "needs at least one dim and n >= 0, got sizes {} and {}",
        self.sizes(), n);
  if (n == 0) return copy(self);
  dim = wrap_dim(dim, self.rank());
  Values parts{self};
  if (prepend) parts.insert(parts.begin(), *prepend);
  if (append) parts.push_back(*append);
  Value x = parts.size() > 1 ? cat(parts, dim) : self;
  check_pieces(n = std::min(n, x.size(dim)));
  while (n-- > 0) {
    const Value later = narrow(x, dim, 1, x.size(dim) - 1);
    const Value earlier = narrow(x, dim, 0, x.size(dim) - 1);
    x = x.dtype() == DType::Bool ? call("logical_xor", later, earlier)
                                 : cast(widen(later) - widen(earlier), x.dtype());
  }
  return x;
}

void define_aliases(Registry& ops) {
  using Names = std::pair<std::string_view, std::string_view>;
  for (const auto& [alias, op] :
       {Names{"absolute", "abs"}, Names{"negative", "neg"}, Names{"special_expit", "sigmoid"},
        Names{"special_erf", "erf"}, Names{"log_sigmoid", "log_sigmoid_forward"}}) {
    ops.define(fmt::format("{}(Tensor self) -> Tensor", alias),
               [name = op](const Value& self) { return call(name, self); });
  }
  for (const auto& [alias, op] : {Names{"multiply", "mul.Tensor"}, Names{"divide", "div.Tensor"},
                                  Names{"true_divide", "div.Tensor"}}) {
    define_binary(ops, alias, kTensorOrScalar,
                  [name = op](const Value& a, const Value& b) { return call(name, a, b); });
  }
  ops.define("clip(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
             [](const Value& self, const OptionalValue& min, const OptionalValue& max) {
               return call("clamp", self, min, max);
             });
  ops.define(
      "broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)",
      [](const Value& self, const Shape& sizes) { return call("expand", self, sizes, false); });
  for (const std::string name : {"var", "std"}) {
    const auto spread = [name](const Value& self, const OptionalDims& dims, bool unbiased,
                               bool keepdim) {
      return call(name + ".correction", self, dims, unbiased ? 1 : 0, keepdim);
    };
    ops.define(
        name + ".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor",
        spread);
    ops.define(name + "(Tensor self, bool unbiased=True) -> Tensor",
               [=](const Value& self, bool unbiased) { return spread(self, {}, unbiased, false); });
  }
}

const Family kComposites([](Registry& ops) {
  define_aliases(ops);
  ops.define("tile(Tensor self, SymInt[] dims) -> Tensor", tile);
  ops.define(
      "diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
      diff);
  ops.define("outer(Tensor self, Tensor vec2) -> Tensor", outer);
  ops.define("meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", meshgrid);
  ops.define("meshgrid(Tensor[] tensors) -> Tensor[]",
             [](const Values& tensors) { return meshgrid(tensors, "ij"); });
  ops.define("broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcast_tensors);
  ops.define("prelu(Tensor self, Tensor weight) -> Tensor", prelu_by_channel);
  ops.define("selu(Tensor self) -> Tensor", selu);
  ops.define("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
             cosine_similarity);
});

}  // namespace
}  // namespace pumice::ops
