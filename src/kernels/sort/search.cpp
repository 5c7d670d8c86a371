#include "kernels/sort/search.h"

#include <bit>

#include "kernels/shader.h"

namespace pumice::kernels {

void plan_search(Launches& launches, Side side, std::int64_t rank, const Body& sorted,
                 const Body& wanted, const Body& output) {
  const int threads = 128;
  const auto axes = [&](const Body& body) {
    return Axes{body.dims_of(all_dims(rank - 1)), body.dims_of({rank - 1})};
  };
  const std::int64_t count = numel(wanted.sizes);
  const std::int64_t length = sorted.extent(axes(sorted)[1]);
  check_addressable(count, INT32_MAX);
  check_addressable(length, INT32_MAX);

  Shader shader(launches, "kernels/sort/search.glsl", threads);
  shader.accessors(sorted, axes(sorted), {{"sorted"}});
  shader.accessors(wanted, axes(wanted), {{"wanted"}});
  shader.accessors(output, axes(output), {{"target"}});
  shader.define("T", sorted.values[0].dtype());
  shader.define("GOES_BEFORE", std::string(side == Side::Left ? "less_equal" : "less"));
  shader.size("count", count);
  shader.size("sorted_length", length);
  shader.divisor("columns", wanted.extent(axes(wanted)[1]));
  // Each probe waits for a load of its own.
  shader.launch(ceil_div(count, threads), 64 * count * std::bit_width<std::uint64_t>(length));
}

}  // namespace pumice::kernels
