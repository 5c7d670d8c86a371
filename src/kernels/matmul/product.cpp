#include "kernels/matmul/product.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "expr/glsl.h"
#include "kernels/matmul/quantized.h"
#include "kernels/tuner.h"

namespace pumice::kernels {
namespace {

constexpr int kBatchAxis = 0;
constexpr int kOuterAxis = 1;  // of a factor
constexpr int kInnerAxis = 2;
constexpr int kRowAxis = 1;  // of the result
constexpr int kColumnAxis = 2;

// Workgroups walk the result in bands of this many tiles' rows, so that they share cached factors.
constexpr std::int64_t kBandTiles = 8;
// For how many vectors of results a thread holds the epilogue's operands at once.
constexpr std::int64_t kMostHeldVectors = 4;

DType dtype_of(const Factor& factor) { return factor.body.values[0].dtype(); }

// How far apart neighbours along an axis lie. An axis that goes nowhere counts as the farthest.
std::int64_t pitch(const Body& body, const Operand& operand, const Dims& axis) {
  const Modes modes = collapse(body.sizes, operand.strides, axis);
  const bool moves = !modes.empty() && modes[0].stride != 0;
  return moves ? std::abs(modes[0].stride) : std::numeric_limits<std::int64_t>::max();
}

Fetch choose_fetch(const Factor& factor) {
  const auto& [body, axes, patches, scales] = factor;
  if (patches) return patches->fetch;
  if (scales) return {.along_k = true, .threads_along_k = true, .whole = true};
  const Operand& source = body.operands[0];
  const int vector = vector_length(dtype_of(factor));
  const auto divides = [&](int axis) { return body.extent(axes[axis]) % vector == 0; };
  const auto is_packed = [&](int axis) {
    return divides(axis) && spread(body, source, axes, axis, vector) == Spread::Packed;
  };
  if (pitch(body, source, axes[kInnerAxis]) <= pitch(body, source, axes[kOuterAxis])) {
    return {.along_k = true, .threads_along_k = true, .whole = is_packed(kInnerAxis)};
  }
  if (is_packed(kOuterAxis)) return {.whole = true};
  // Single loads coalesce when neighbouring threads take neighbouring elements.
  return {.along_k = true, .whole = divides(kInnerAxis)};
}

// A macro with a value for each factor, as tile.glsl describes.
void define_sides(Shader& shader, std::string_view name, const std::function<int(int)>& value) {
  shader.define(name, fmt::format("PICK({}, {})", value(0), value(1)));
}

void bind_factors(Shader& shader, const Product& product, const Problem& problem) {
  const std::array<Fetch, 2>& fetches = problem.fetches;
  define_sides(shader, "ALONG_K", [&](int side) { return fetches[side].along_k; });
  define_sides(shader, "THREADS_ALONG_K", [&](int side) { return fetches[side].threads_along_k; });
  define_sides(shader, "WHOLE", [&](int side) { return fetches[side].whole; });
  define_sides(shader, "IS_PATCHES",
               [&](int side) { return product.factors[side].patches.has_value(); });
  define_sides(shader, "IS_QUANTIZED",
               [&](int side) { return product.factors[side].scales.has_value(); });
  for (int side = 0; side < 2; ++side) {
    const Factor& factor = product.factors[side];
    const Fetch& fetch = fetches[side];
    if (factor.patches) {
      factor.patches->define(shader);
      continue;
    }
    if (factor.scales) {
      bind_codes(shader, product, problem.dtype);
      continue;
    }
    shader.accessors(factor.body, factor.axes,
                     {{side == 0 ? "a" : "b", fetch.along_k ? kInnerAxis : kOuterAxis,
                       fetch.whole ? vector_length(problem.dtype) : 1}});
  }
}

// Accessor `out`, whose last axis counts the parts of K.
void bind_result(Shader& shader, const Body& body, Axes axes, int width) {
  axes.resize(4);
  shader.accessors(body, axes, {{"out", kColumnAxis, width}});
}

int result_width(const Problem& problem, const Tiling& tiling) {
  // Narrower vectors share the adding of slices among more threads.
  if (tiling.algorithm == Algorithm::Cooperative && tiling.slices == 1 && problem.n % 8 == 0)
    return 8;
  return static_cast<int>(std::gcd(problem.n, vector_length(widened(problem.dtype))));
}

void define_tiling(Shader& shader, const Problem& problem, const Tiling& tiling,
                   const Mapping& mapping, int threads) {
  shader.define("TILE_M", tiling.m);
  shader.define("TILE_N", tiling.n);
  shader.define("TILE_K", tiling.k);
  shader.define("WORKERS_M", tiling.workers_m);
  shader.define("WORKERS_N", tiling.workers_n);
  shader.define("SLICES", tiling.slices);
  shader.define("RUN", mapping.run);
  const std::int64_t loop = std::int64_t{tiling.k} * mapping.unroll;
  const bool is_whole = problem.k % loop == 0 && tiling.part_depth(problem.k) % loop == 0;
  shader.define("WHOLE_LOOPS", is_whole ? 1 : 0);
  define_sides(shader, "CHUNKS", [&](int side) {
    return ceil_div(tiling.outer(side) * tiling.k / vector_length(problem.dtype), threads);
  });
  define_sides(shader, "SLAB_START", [&](int side) { return mapping.slabs[side].start; });
  define_sides(shader, "SLAB_LINE", [&](int side) { return mapping.slabs[side].line; });
  shader.define("SHARED_CHUNKS", mapping.shared_chunks);
}

void define_matrices(Shader& shader, const Problem& problem, const Tiling& tiling,
                     const Mapping& mapping, int threads) {
  const gpu::MatrixShape& shape = mapping.shape;
  const int rows = tiling.m / tiling.workers_m / shape.m;
  const int columns = tiling.n / tiling.workers_n / shape.n;
  shader.define("BFLOAT16", problem.dtype == DType::BFloat16 ? 1 : 0);
  shader.define("MATRIX_M", shape.m);
  shader.define("MATRIX_N", shape.n);
  shader.define("MATRIX_K", shape.k);
  shader.define("FRAGMENTS_M", rows);
  shader.define("FRAGMENTS_N", columns);
  shader.define("RUNS", tiling.k / tiling.slices / mapping.run);
  shader.define("MATRICES", mapping.run / shape.k);
  define_sides(shader, "IS_DIRECT", [&](int side) { return tiling.direct[side]; });
  shader.define("ANY_DIRECT", tiling.direct[0] || tiling.direct[1] ? 1 : 0);
  shader.define("BUFFER_CHUNKS", mapping.buffer_chunks);
  shader.define("BUFFERS", mapping.buffers);
  shader.define("AHEAD", mapping.ahead);
  shader.define("UNROLL", mapping.unroll);
  shader.define("ONE_LOOP", mapping.is_one_loop ? 1 : 0);

  const std::int64_t vectors =
      ceil_div(tiling.m / mapping.rounds * tiling.n / result_width(problem, tiling), threads);
  shader.define("DIRECT_RESULTS", mapping.direct_results ? 1 : 0);
  shader.define("ROUNDS", mapping.rounds);
  shader.define("ROUND_FRAGMENTS", rows / mapping.rounds);
  shader.define("FRAGMENT_PAIRS", columns / 2);
  shader.define("ROUND_VECTORS", vectors);
  shader.define("PASS_VECTORS", std::min(vectors, kMostHeldVectors));
}

void plan_tiles(Launches& launches, const Product& product, const Tiling& tiling,
                const Body& result, const Axes& result_axes) {
  const Problem problem = describe(product, launches);
  const Mapping mapping = map_tiling(problem, tiling, launches.capabilities).value();
  const int threads = tiling.threads(launches.capabilities);
  const int width = result_width(problem, tiling);
  const std::int64_t row_tiles = ceil_div(problem.m, tiling.m);
  const std::int64_t column_tiles = ceil_div(problem.n, tiling.n);
  const std::int64_t bands = ceil_div(row_tiles, kBandTiles);
  const std::int64_t band_tiles = ceil_div(row_tiles, bands);
  // Kernels count a little past the ends, and must not wrap.
  check_addressable(std::max({problem.m, problem.n, problem.k}), INT32_MAX);

  const bool has_matrices = tiling.algorithm == Algorithm::Cooperative;
  Shader shader(launches,
                has_matrices ? "kernels/matmul/cooperative.glsl" : "kernels/matmul/registers.glsl",
                threads);
  define_elements(shader, problem.dtype);
  bind_factors(shader, product, problem);
  bind_result(shader, result, result_axes, width);
  define_tiling(shader, problem, tiling, mapping, threads);
  if (has_matrices) {
    define_matrices(shader, problem, tiling, mapping, threads);
  } else {
    shader.define("STRETCH", mapping.stretch);
    shader.define("ROW_GROUPS",
                  tiling.m / tiling.workers_m / vector_length(widened(problem.dtype)));
    shader.define("ROW_VECTORS", tiling.n / tiling.workers_n / width);
  }
  shader.size("rows", problem.m);
  shader.size("columns", problem.n);
  shader.size("depth", problem.k);
  shader.size("part_depth", tiling.part_depth(problem.k));
  shader.divisor("band_tiles", band_tiles);
  shader.divisor("column_tiles", column_tiles);
  shader.divisor("bands", bands);
  shader.divisor("parts", tiling.parts);
  shader.launch(problem.batch * tiling.parts * bands * band_tiles * column_tiles,
                2 * problem.batch * problem.m * problem.n * problem.k);
}

// Each part of K goes to scratch memory, and a second launch adds them in a fixed order.
void plan_parts(Launches& launches, const Product& product, const Tiling& tiling) {
  const Problem problem = describe(product, launches);
  const DType dtype = widened(problem.dtype);
  const Shape sizes{tiling.parts, problem.batch, problem.m, problem.n};
  const Axes axes{{1}, {2}, {3}, {0}};
  const Operand partial = launches.scratch(dtype, sizes);
  plan_tiles(launches, product, tiling, Body::writing(sizes, partial), axes);

  const int width = problem.n % vector_length(dtype) == 0 ? vector_length(dtype) : 1;
  const std::int64_t vectors = problem.batch * problem.m * problem.n / width;
  const int threads = std::min(128, launches.capabilities.max_threads);
  Shader shader(launches, "kernels/matmul/add_parts.glsl", threads);
  define_elements(shader, dtype);
  shader.accessors(Body::reading(sizes, partial), axes, {{"partial", kColumnAxis, width}});
  bind_result(shader, product.result, product.result_axes, width);
  shader.size("parts", tiling.parts);
  shader.size("vectors", vectors);
  shader.divisor("rows", problem.m);
  shader.divisor("row_vectors", problem.n / width);
  shader.launch(ceil_div(vectors, threads));
}

}  // namespace

Product oriented(Product product) {
  const Body& result = product.result;
  Dims& rows = product.result_axes[kRowAxis];
  Dims& columns = product.result_axes[kColumnAxis];
  const Operand& target = result.stores[0].target;
  // Kernels store along rows, but only the second factor may be quantized.
  if (!product.factors[1].scales && pitch(result, target, rows) < pitch(result, target, columns)) {
    std::swap(product.factors[0], product.factors[1]);
    std::swap(rows, columns);
  }
  return product;
}

Problem describe(const Product& product, const Launches& launches) {
  const auto extent = [&](int axis) { return product.result.extent(product.result_axes[axis]); };
  return {.dtype = dtype_of(product.factors[0]),
          .batch = extent(kBatchAxis),
          .m = extent(kRowAxis),
          .n = extent(kColumnAxis),
          .k = product.k,
          .fetches = {choose_fetch(product.factors[0]), choose_fetch(product.factors[1])},
          .stores_chunks = extent(kColumnAxis) % 8 == 0 &&
                           spread(product.result, product.result.stores[0].target,
                                  product.result_axes, kColumnAxis, 8) == Spread::Packed,
          .is_baked = launches.bake_sizes,
          .is_quantized = product.factors[1].scales.has_value(),
          .are_patches = {product.factors[0].patches.has_value(),
                          product.factors[1].patches.has_value()}};
}

void plan_product(Launches& launches, const Product& product, const Tiling& tiling) {
  if (tiling.parts > 1) return plan_parts(launches, product, tiling);
  plan_tiles(launches, product, tiling, product.result, product.result_axes);
}

void plan_product(Launches& launches, Product product) {
  product = oriented(std::move(product));
  const Problem problem = describe(product, launches);
  if (launches.tuner == nullptr) {
    return plan_product(launches, product, choose_tiling(problem, launches.capabilities));
  }
  const std::vector<Tiling> tilings = likeliest_tilings(problem, launches.capabilities);
  const auto candidates = [&](Launches& into, int i) { plan_product(into, product, tilings[i]); };
  const int count = static_cast<int>(tilings.size());
  candidates(launches,
             launches.tuner->choose(digest(problem, tilings), launches, count, candidates));
}

void define_elements(Shader& shader, DType dtype) {
  const DType wide = widened(dtype);
  shader.define("Sum", wide);
  shader.define("ZERO", glsl_constant(0, wide));
  shader.define("VECTOR", vector_length(dtype));
  shader.define("ELEMENT_BITS", 8 * size_of(dtype));
  shader.define("decode_element", fmt::format("decode_{}", dtype));
  shader.define("decode_sum", fmt::format("decode_{}", wide));
  shader.define("encode_sum", fmt::format("encode_{}", wide));
}

}  // namespace pumice::kernels
