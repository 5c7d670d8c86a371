#include "kernels/conv/direct.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "kernels/conv/geometry.h"

namespace pumice::kernels {
namespace {

// Past these, unrolling costs more in compile time and registers than it saves.
constexpr std::int64_t kMostLineTaps = 32;
constexpr std::int64_t kMostUnrolledProducts = 300;

// A core hides its loads' latency with about this many threads.
constexpr std::int64_t kThreadsForCore = 256;

// What one thread sums.
struct Block {
  int groups;
  int pixels;
};

// The largest block that leaves enough threads. Pixels share their loads, more so in a long line.
Block choose_block(std::int64_t results, int most_groups, std::int64_t line_taps, int cores) {
  const std::int64_t room = results / (cores * kThreadsForCore);
  const int wanted = room < 32 ? 2 : line_taps <= 3 ? 8 : 4;
  const int groups = std::min(wanted, most_groups);
  const auto pixels = std::bit_floor(static_cast<std::uint64_t>(room / (2 * groups)));
  return {groups, static_cast<int>(std::clamp<std::uint64_t>(pixels, 1,
                                                             groups == 2   ? 2
                                                             : groups == 8 ? 4
                                                                           : 8))};
}

}  // namespace

void plan_direct(Launches& launches, const Convolution& convolution) {
  const auto& [geometry, image, weight, result, row_taps] = convolution;
  const Dims spatial = spatial_dims(convolution);
  const DType dtype = image.values[0].dtype();
  const std::int64_t groups = image.sizes[kGroupDim];
  const std::int64_t outputs = weight.sizes[kWeightOutputDim];
  const std::int64_t taps = weight.extent(spatial);
  const bool channels_last =
      is_channels_last(result, result.stores[0].target, result.dims_of({kGroupDim, kChannelDim}));
  const bool is_depthwise = outputs == 1 && image.sizes[kChannelDim] == 1;

  // Strips run down a column where there is one, so that neighbouring threads stay neighbours.
  const std::int64_t along = std::max<std::int64_t>(std::ssize(spatial) - 2, 0);
  const std::int64_t taps_along = weight.sizes[spatial[along]];
  const std::int64_t line = taps_along <= kMostLineTaps ? taps_along : 1;
  const bool shares = !geometry.transposed && geometry.dilation[along] == 1;
  const int most_groups =
      channels_last && is_depthwise ? static_cast<int>(std::gcd(groups, vector_length(dtype))) : 1;
  const Block block =
      choose_block(numel(result.sizes), most_groups, line, launches.capabilities.cores);

  Shape grid = result_sizes(convolution);
  const std::int64_t length = std::exchange(grid[along], ceil_div(grid[along], block.pixels));
  const std::int64_t count = image.sizes[kImageDim] * groups / block.groups * outputs * numel(grid);
  const int threads = std::min(128, launches.capabilities.max_threads);
  check_addressable(count, INT32_MAX);

  Shader shader(launches, "kernels/conv/direct.glsl", threads);
  define_elements(shader, dtype);
  define_geometry(shader, convolution, grid);
  shader.accessors(image, pixel_axes(convolution, image), {{"image", 0, block.groups}});
  shader.accessors(weight, {{kWeightGroupDim}, {kWeightOutputDim}, {kChannelDim}, spatial},
                   {{"weight", 0, block.groups}});
  shader.accessors(result, pixel_axes(convolution, result), {{"out", 0, block.groups}});
  shader.define("CHANNELS_LAST", channels_last ? 1 : 0);
  shader.define("DEPTHWISE", is_depthwise ? "true" : "false");
  shader.define("STRIP", block.pixels);
  shader.define("LINE", line);
  shader.define("SHIFT", shares ? std::min(geometry.stride[along], line) : line);
  shader.define("LINE_LOOP", taps * block.groups * block.pixels <= kMostUnrolledProducts
                                 ? "[[unroll]]"
                                 : "[[dont_unroll]]");
  shader.size("count", count);
  shader.size("strip_end", length);
  shader.divisor("group_vectors", groups / block.groups);
  shader.divisor("outputs", outputs);
  shader.launch(ceil_div(count, threads),
                2 * numel(result.sizes) * taps * image.sizes[kChannelDim]);
}

}  // namespace pumice::kernels
