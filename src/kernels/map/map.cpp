#include "kernels/map/map.h"

#include <algorithm>

#include "kernels/map/transpose.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

// The order of a store's dims in memory. One along which only indices move it steps as they do.
Dims stored_order(const Body& body, const Operand& target) {
  Layout layout = body.layout(target);
  for (const Lookup& lookup : target.lookups)
    std::ranges::replace(layout.strides, 0, lookup.stride);
  return layout.order();
}

}  // namespace

void plan_map(Launches& launches, const Body& body) {
  if (plan_transposing_map(launches, body)) return;

  // Walk in the order of the first store, so that writes are coalesced.
  const Axes axes{stored_order(body, body.stores[0].target)};
  const int width = natural_width(body, axes, 0);
  const int threads = 128;
  const int unroll = 2;
  const std::int64_t count = numel(body.sizes);

  Shader shader(launches, "kernels/map/map.glsl", threads);
  shader.accessors(body, axes, {{"wide", 0, width}, {"single"}});
  shader.define("UNROLL", unroll);
  shader.size("count", count);
  shader.launch(ceil_div(count, std::int64_t{threads} * unroll * width));
}

}  // namespace pumice::kernels
