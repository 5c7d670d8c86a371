// Operators that cut a tensor into a list of views, and stack, which joins such a list.
#include <algorithm>
#include <numeric>

#include "graph/bounds.h"
#include "ops/rearrange.h"

namespace pumice::ops {
namespace {

std::int64_t cut_dim(const Value& self, std::int64_t dim) {
  check(self.rank() > 0, "cannot split a 0-d tensor");
  return wrap_dim(dim, self.rank());
}

Values split_with_sizes(const Value& self, const Ints& sizes, std::int64_t dim) {
  dim = cut_dim(self, dim);
  Values pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > self.size(dim) - start) break;
    pieces.push_back(narrow(self, dim, start, size));
    start += size;
  }
  check(pieces.size() == sizes.size() && start == self.size(dim),
        "pieces of sizes {} do not add up to dim {} of sizes {}", sizes, dim, self.sizes());
  return pieces;
}

Values split(const Value& self, std::int64_t size, std::int64_t dim) {
  const std::int64_t total = self.size(cut_dim(self, dim));
  check(size > 0 || (size == 0 && total == 0), "cannot split {} into pieces of {}", total, size);
  if (total == 0) return {self};
  check_pieces(total / size);
  Ints sizes(total / size, size);
  if (total % size != 0) sizes.push_back(total % size);
  return split_with_sizes(self, sizes, dim);
}

Values chunk(const Value& self, std::int64_t chunks, std::int64_t dim) {
  check(chunks > 0, "needs at least one chunk, got {}", chunks);
  const std::int64_t total = self.size(cut_dim(self, dim));
  if (total == 0) check_pieces(chunks);
  return total == 0 ? Values(chunks, self) : split(self, (total - 1) / chunks + 1, dim);
}

Values unbind(const Value& self, std::int64_t dim) {
  check(self.rank() > 0, Fault::Index, "cannot unbind a 0-d tensor");
  dim = wrap_dim(dim, self.rank());
  check_pieces(self.size(dim));
  Values pieces;
  for (std::int64_t i = 0; i < self.size(dim); ++i) pieces.push_back(select(self, dim, i));
  return pieces;
}

Value stack(Values tensors, std::int64_t dim) {
  check(!tensors.empty(), "needs at least one tensor");
  const Shape sizes = tensors[0].sizes();
  dim = wrap_dim(dim, std::ssize(sizes) + 1);
  for (Value& x : tensors) {
    check(x.sizes() == sizes, "needs tensors of equal sizes, got {} and {}", sizes, x.sizes());
    x = unsqueeze(x, dim);
  }
  return cat(tensors, dim);
}

template <class... Rest>
auto copying(Values (*cut)(const Value&, Rest...)) {
  return [cut](const Value& self, Rest... rest) {
    Values pieces = cut(self, rest...);
    for (Value& piece : pieces) piece = copy(piece, all_dims(piece.rank()));
    return pieces;
  };
}

const Family kSplits([](Registry& ops) {
  const auto views = [](std::string_view name, std::string_view rest) {
    return fmt::format("{}(Tensor(a -> *) self, {}int dim=0) -> Tensor(a)[]", name, rest);
  };
  ops.define(views("split.Tensor", "SymInt split_size, "), split);
  ops.define(views("split.sizes", "SymInt[] split_size, "), split_with_sizes);
  ops.define(views("split_with_sizes", "SymInt[] split_sizes, "), split_with_sizes);
  ops.define(views("chunk", "int chunks, "), chunk);
  ops.define(views("unbind.int", ""), unbind);
  ops.define("split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
             copying(split));
  ops.define("split_with_sizes_copy(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
             copying(split_with_sizes));
  ops.define("unbind_copy.int(Tensor self, int dim=0) -> Tensor[]", copying(unbind));
  ops.define("stack(Tensor[] tensors, int dim=0) -> Tensor", stack).casts_output = true;
  ops.define("concat(Tensor[] tensors, int dim=0) -> Tensor", cat);
});

}  // namespace
}  // namespace pumice::ops
