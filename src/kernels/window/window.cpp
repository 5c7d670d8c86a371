#include "kernels/window/window.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "expr/glsl.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

// The kernels always have three spatial dims. Those that are missing come first, with size 1.
constexpr int kSpatial = 3;
constexpr int kChannelAxis = 1;
constexpr int kColumnAxis = 4;

// Windows up to this size are constants of the shader. Models use only a few of them.
constexpr std::int64_t kMostFixedSize = 5;
constexpr std::int64_t kMostFixedTaps = 27;

// A thread that shares a window with others takes at least this many taps, and, for the sake of
// rounding, at most this many unless its whole workgroup is on that window.
constexpr std::int64_t kLeastTaps = 8;
constexpr std::int64_t kMostTaps = 128;
// Enough to hide the latency of memory.
constexpr std::int64_t kThreadsPerCore = 1024;

struct Extent {
  Window window;
  std::int64_t input = 1;
  std::int64_t output = 1;

  // The most that any window has.
  std::int64_t taps() const {
    if (window.excess == 0) return window.size;
    return window.size + (output % window.excess == 0 ? 1 : 2);
  }
};

Axes axes_of(const Body& body, std::int64_t spatial) {
  Axes axes{body.dims_of({0}), body.dims_of({1})};
  axes.resize(2 + kSpatial - spatial);
  for (std::int64_t dim = 0; dim < spatial; ++dim) axes.push_back(body.dims_of({2 + dim}));
  return axes;
}

struct Problem {
  std::array<Extent, kSpatial> extents;
  std::int64_t batch;
  std::int64_t channels;
  bool channels_last;  // whether the input's channels lie closer than its columns
  int vector_width;    // along the closer of the two

  std::int64_t product(auto get) const {
    return std::transform_reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies(),
                                 [&](const Extent& extent) { return std::invoke(get, extent); });
  }
  std::int64_t taps() const { return product(&Extent::taps); }
  std::int64_t outputs() const { return batch * channels * product(&Extent::output); }
};

Problem describe(const Windows& windows, const Body& input, const Body& output) {
  const std::int64_t spatial = std::ssize(windows);
  Problem problem{.batch = input.sizes[0], .channels = input.sizes[1]};
  for (std::int64_t dim = 0; dim < spatial; ++dim) {
    const Extent extent{windows[dim], input.sizes[2 + dim],
                        output.extent(output.dims_of({2 + dim}))};
    check_addressable(extent.input + extent.window.extent() + extent.window.stride, INT32_MAX);
    check_addressable((extent.window.excess + 1) * extent.output, INT32_MAX);
    problem.extents[kSpatial - spatial + dim] = extent;
  }
  check_addressable(problem.outputs(), INT32_MAX);
  check_addressable(problem.product(&Extent::input), INT32_MAX);

  const Strides& strides = input.operands[0].strides;
  problem.channels_last = problem.channels > 1 && strides[1] < strides.back();
  const int axis = problem.channels_last ? kChannelAxis : kColumnAxis;
  problem.vector_width = std::min(natural_width(input, axes_of(input, spatial), axis), 8);
  return problem;
}

struct Tiling {
  bool fixed;
  int width = 1;  // of a load
  int lanes = 1;  // outputs for each thread, side by side along the loads' axis
  int team = 1;   // threads for each window
};

bool is_small(const Extent& extent) {
  const Window& window = extent.window;
  return window.excess == 0 && std::max(window.extent(), window.stride) <= kMostFixedSize;
}

Tiling choose_tiling(const Problem& problem, int threads, int cores) {
  Tiling tiling{std::ranges::all_of(problem.extents, is_small) && problem.taps() <= kMostFixedTaps};
  const Extent& columns = problem.extents.back();
  if (problem.channels_last) {
    // Teams merge their lanes in shared memory, which is small.
    const int widest = tiling.fixed ? problem.vector_width : std::min(problem.vector_width, 4);
    tiling.width = tiling.lanes = static_cast<int>(std::gcd(problem.channels, widest));
  } else if (tiling.fixed) {
    // Each thread's windows must start at the same place in a vector.
    for (int width = problem.vector_width; width > 1 && tiling.width == 1; width /= 2) {
      const int lanes = width / static_cast<int>(std::gcd(columns.window.stride, width));
      if (columns.input % width == 0 && columns.output % lanes == 0) tiling = {true, width, lanes};
    }
  }
  while (!tiling.fixed && tiling.team < threads) {
    const std::int64_t share = problem.taps() / tiling.team;
    const bool is_idle = problem.outputs() / tiling.lanes * tiling.team < kThreadsPerCore * cores;
    // Neighbours in a team read neighbouring columns, which lone threads do not.
    const bool is_scattered = !problem.channels_last && columns.window.stride > 4 * tiling.team;
    if (share <= (is_idle || is_scattered ? 2 * kLeastTaps - 1 : kMostTaps)) break;
    tiling.team *= 2;
  }
  return tiling;
}

// The names of one dim's run-time values.
struct Names {
  std::string_view input, output, taps, extent, stride, padding, dilation, excess;
};
constexpr std::array<Names, kSpatial> kNames{{
    {"input_x", "output_x", "taps_x", "extent_x", "stride_x", "padding_x", "dilation_x",
     "excess_x"},
    {"input_y", "output_y", "taps_y", "extent_y", "stride_y", "padding_y", "dilation_y",
     "excess_y"},
    {"input_z", "output_z", "taps_z", "extent_z", "stride_z", "padding_z", "dilation_z",
     "excess_z"},
}};

// The values of a fixed window, or of a missing dim, become macros of the same names.
void bind_extent(Shader& shader, const Names& names, const Extent& extent, bool fixed,
                 bool missing) {
  const auto size = [&](std::string_view name, std::int64_t value, bool constant) {
    constant ? shader.define(name, value) : shader.size(name, value);
  };
  const auto divisor = [&](std::string_view name, std::int64_t value) {
    missing ? shader.define(name, std::string("Divisor(1, 1)")) : shader.divisor(name, value);
  };
  size(names.input, extent.input, missing);
  divisor(names.output, extent.output);
  fixed ? shader.define(names.taps, extent.taps()) : divisor(names.taps, extent.taps());
  size(names.extent, extent.window.extent(), fixed || missing);
  size(names.stride, extent.window.stride, fixed || missing);
  size(names.padding, extent.window.padding, fixed || missing);
  size(names.dilation, extent.window.dilation, fixed || missing);
  size(names.excess, extent.window.excess, fixed || missing);
}

// A shader has one set of results, in which the index comes second.
Body as_second_result(Body indices, DType first) {
  indices.results = {first, DType::Int64};
  for (Operand& operand : indices.operands) {
    if (operand.kind == Operand::Kind::Result) operand.id = 1;
  }
  return indices;
}

void define_pool(Shader& shader, Pool pool, DType element) {
  const DType dtype = widened(element);
  shader.define("T", dtype);
  shader.define("IS_MAX", pool == Pool::Max);
  shader.define("IS_MEAN", pool == Pool::Mean || pool == Pool::PaddedMean);
  shader.define("COUNTS_PADDING", pool == Pool::PaddedMean);
  shader.define("TO_T", fmt::format("to_{}", glsl_type(dtype)));
  shader.define("IDENTITY", glsl_constant(pool == Pool::Max ? Scalar::lowest(element) : 0, dtype));
}

}  // namespace

Window Window::adaptive(std::int64_t input, std::int64_t output) {
  return {.size = input / output, .stride = input / output, .excess = input % output};
}

void plan_window(Launches& launches, Pool pool, const Windows& windows, const Body& input,
                 const Body* values, const Body* indices) {
  const std::int64_t spatial = std::ssize(windows);
  const DType element = input.values[0].dtype();
  const Problem problem = describe(windows, input, values != nullptr ? *values : *indices);
  const int threads = std::min(256, launches.capabilities.max_threads);
  const Tiling tiling = choose_tiling(problem, threads, launches.capabilities.cores);
  const int axis = problem.channels_last ? kChannelAxis : kColumnAxis;

  Shader shader(launches, tiling.fixed ? "kernels/window/fixed.glsl" : "kernels/window/looped.glsl",
                threads);
  shader.accessors(input, axes_of(input, spatial), {{"source", axis, tiling.width}});
  if (values != nullptr) {
    shader.accessors(*values, axes_of(*values, spatial), {{"values", axis, tiling.lanes}});
  }
  if (indices != nullptr) {
    shader.accessors(as_second_result(*indices, widened(element)), axes_of(*indices, spatial),
                     {{"indices", axis, tiling.lanes}});
  }
  define_pool(shader, pool, element);
  // The built-in maximum may drop a NaN, but takes a third of the instructions.
  shader.define("SKIPS_NAN",
                pool == Pool::Max && tiling.fixed && indices == nullptr && is_floating(element));
  shader.define("STORES_VALUES", values != nullptr);
  shader.define("STORES_INDICES", indices != nullptr);
  shader.define("CHANNELS_LAST", problem.channels_last);
  shader.define("LANES", tiling.lanes);
  for (int dim = 0; dim < kSpatial; ++dim) {
    bind_extent(shader, kNames[dim], problem.extents[dim], tiling.fixed, dim < kSpatial - spatial);
  }
  const std::int64_t items = problem.outputs() / tiling.lanes;
  const std::int64_t columns = problem.extents.back().output;
  shader.size("items", items);
  shader.divisor("innermost", (problem.channels_last ? problem.channels : columns) / tiling.lanes);
  shader.divisor("channels", problem.channels);
  if (!tiling.fixed) shader.divisor("team", tiling.team);
  shader.launch(ceil_div(items, threads / tiling.team), problem.outputs() * problem.taps());
}

}  // namespace pumice::kernels
