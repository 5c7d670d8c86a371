#include "kernels/matmul/extend.h"

#include <algorithm>

#include "kernels/matmul/product.h"

namespace pumice::kernels {

void plan_extension(Launches& launches, const Body& source, const Body& result) {
  const std::int64_t last = source.rank() - 1;
  const Dims outer = all_dims(last);
  const std::int64_t lines = source.extent(outer);
  const int width = vector_length(source.values[0].dtype());
  const std::int64_t chunks = ceil_div(source.sizes[last], width);
  // Where the copy transposes, these many lines fill a sector of the source.
  const int neighbours = std::abs(source.operands[0].strides[last]) > 1 ? 2 * width : 1;
  const std::int64_t count = round_up(lines, neighbours) * chunks;
  const int threads = std::min(256, launches.capabilities.max_threads);
  check_addressable(count, INT32_MAX);

  Shader shader(launches, "kernels/matmul/extend.glsl", threads);
  define_elements(shader, source.values[0].dtype());
  shader.accessors(source, {outer, {last}}, {{"source"}});
  shader.accessors(result, {result.dims_of(outer), result.dims_of({last})}, {{"out", 1, width}});
  shader.define("NEIGHBOURS", neighbours);
  shader.size("lines", lines);
  shader.size("line_length", source.sizes[last]);
  shader.divisor("chunks", chunks);
  shader.launch(ceil_div(count, threads));
}

}  // namespace pumice::kernels
