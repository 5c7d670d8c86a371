#include "graph/random.h"

#include <ranges>

#include "expr/random.h"
#include "graph/builder.h"

namespace pumice::graph {
namespace {

// Negative parameters count from the end of a call's scalars.
constexpr int kSeed = -1;

template <class Function>
Value draw(const RandomKey& key, const Shape& sizes, const Function& function) {
  const Layout layout = Layout::contiguous(sizes);
  const Value positions = coordinate(key.seed.graph(), {layout.numel()}, 0).with(layout);
  return map(function, reshape(key.seed, {}), reshape(key.offset, {}), positions);
}

}  // namespace

RandomKey next_key(Graph& graph) {
  const int earlier = count_draws(graph);
  return {graph.parameter(kSeed, DType::Int64), graph.parameter(kSeed - 1 - earlier, DType::Int64)};
}

int count_draws(const Graph& graph) {
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const auto* parameter = node.as<Parameter>();
    if (parameter != nullptr && parameter->index < kSeed) return kSeed - parameter->index;
  }
  return 0;
}

Value uniform(const RandomKey& key, const Shape& sizes, DType dtype) {
  return draw(key, sizes, [dtype](const Expr& seed, const Expr& offset, const Expr& at) {
    return dtype == DType::Float64
               ? cast(random_int64(seed, offset, at) & ((1LL << 53) - 1), dtype) * 0x1p-53
               : cast(random_int32(seed, offset, at) & ((1 << 24) - 1), dtype) * 0x1p-24;
  });
}

Value normal(const RandomKey& key, const Shape& sizes) { return draw(key, sizes, random_normal); }

Value exponential(const RandomKey& key, const Shape& sizes) {
  return draw(key, sizes, random_exponential);
}

Value random_bits(const RandomKey& key, const Shape& sizes) {
  return draw(key, sizes, random_int64);
}

Value random_below(const RandomKey& key, const Shape& sizes, const Value& range) {
  return map(scale_bits, random_bits(key, sizes), range);
}

}  // namespace pumice::graph
