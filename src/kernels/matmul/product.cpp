#include "kernels/matmul/product.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "expr/glsl.h"

namespace pumice::kernels {
namespace {

constexpr int kBatchAxis = 0;
constexpr int kOuterAxis = 1;  // of a factor
constexpr int kInnerAxis = 2;
constexpr int kRowAxis = 1;  // of the result
constexpr int kColumnAxis = 2;

// Workgroups walk the result in bands of this many tiles' rows, so that they share cached factors.
constexpr std::int64_t kBandTiles = 8;

DType dtype_of(const Factor& factor) { return factor.body.values[0].dtype(); }

// How far apart neighbours along an axis lie. An axis that goes nowhere counts as the farthest.
std::int64_t pitch(const Body& body, const Operand& operand, const Dims& axis) {
  const Modes modes = collapse(body.sizes, operand.strides, axis);
  const bool moves = !modes.empty() && modes[0].stride != 0;
  return moves ? std::abs(modes[0].stride) : std::numeric_limits<std::int64_t>::max();
}

Fetch choose_fetch(const Factor& factor) {
  const auto& [body, axes, define_patches] = factor;
  const Operand& source = body.operands[0];
  const int vector = vector_length(dtype_of(factor));
  const auto divides = [&](int axis) { return body.extent(axes[axis]) % vector == 0; };
  const auto is_packed = [&](int axis) {
    return divides(axis) && spread(body, source, axes, axis, vector) == Spread::Packed;
  };
  const Dims& outer = define_patches ? axes.back() : axes[kOuterAxis];
  if (pitch(body, source, axes[kInnerAxis]) <= pitch(body, source, outer)) {
    return {.along_k = true, .threads_along_k = true, .whole = is_packed(kInnerAxis)};
  }
  if (!define_patches && is_packed(kOuterAxis)) return {.whole = true};
  // Single loads coalesce when neighbouring threads take neighbouring elements.
  return {.along_k = true, .whole = divides(kInnerAxis)};
}

std::string pair_of(bool a, bool b) { return fmt::format("bvec2({}, {})", a, b); }

void bind_factors(Shader& shader, const Product& product, const Problem& problem) {
  const auto& [a, b] = problem.fetches;
  shader.define("ALONG_K", pair_of(a.along_k, b.along_k));
  shader.define("THREADS_ALONG_K", pair_of(a.threads_along_k, b.threads_along_k));
  shader.define("WHOLE", pair_of(a.whole, b.whole));
  shader.define("A_IS_PATCHES", product.factors[0].define_patches ? 1 : 0);
  shader.define("B_IS_PATCHES", product.factors[1].define_patches ? 1 : 0);
  for (int side = 0; side < 2; ++side) {
    const Factor& factor = product.factors[side];
    const Fetch& fetch = problem.fetches[side];
    const std::string_view name = side == 0 ? "a" : "b";
    shader.accessors(
        factor.body, factor.axes,
        {{factor.define_patches ? "image" : name, fetch.along_k ? kInnerAxis : kOuterAxis,
          fetch.whole ? vector_length(problem.dtype) : 1}});
    if (factor.define_patches) factor.define_patches(shader);
  }
}

// Accessor `out`, whose last axis counts the parts of K.
void bind_result(Shader& shader, const Body& body, Axes axes, int width) {
  axes.resize(4);
  const bool divides = body.extent(axes[kColumnAxis]) % width == 0;
  shader.accessors(body, axes, {{"out", kColumnAxis, divides ? width : 1}});
}

std::string_view template_of(Algorithm algorithm) {
  if (algorithm == Algorithm::Registers) return "kernels/matmul/registers.glsl";
  return "kernels/matmul/cooperative.glsl";
}

int result_width(const Problem& problem, const Tiling& tiling) {
  // Narrower vectors share the adding of slices among more threads.
  const bool is_wide =
      tiling.algorithm == Algorithm::Cooperative && tiling.slices == 1 && problem.n % 8 == 0;
  return is_wide ? 8 : vector_length(widened(problem.dtype));
}

void define_matrices(Shader& shader, const Problem& problem, const Tiling& tiling,
                     const MatrixPlan& plan) {
  shader.define("BFLOAT16", problem.dtype == DType::BFloat16 ? 1 : 0);
  shader.define("MATRIX_M", plan.shape.m);
  shader.define("MATRIX_N", plan.shape.n);
  shader.define("MATRIX_K", plan.shape.k);
  shader.define("A_IS_DIRECT", tiling.direct[0] ? 1 : 0);
  shader.define("B_IS_DIRECT", tiling.direct[1] ? 1 : 0);
  shader.define("AHEAD", tiling.ahead);
  shader.define("UNROLL", tiling.unroll);
  shader.define("BUFFERS", plan.buffers);
  shader.define("ROUNDS", plan.rounds);
  const std::int64_t loop = std::int64_t{tiling.k} * tiling.unroll;
  shader.define("WHOLE_LOOPS", tiling.unroll > 1 && problem.k % loop == 0 &&
                                       tiling.part_depth(problem.k) % loop == 0
                                   ? "true"
                                   : "false");
}

void plan_tiles(Launches& launches, const Product& product, const Tiling& tiling,
                const Body& result, const Axes& result_axes) {
  const Problem problem = describe(product);
  const std::int64_t row_tiles = ceil_div(problem.m, tiling.m);
  const std::int64_t column_tiles = ceil_div(problem.n, tiling.n);
  const std::int64_t bands = ceil_div(row_tiles, kBandTiles);
  const std::int64_t band_tiles = ceil_div(row_tiles, bands);
  // Kernels count a little past the ends, and must not wrap.
  check_addressable(std::max({problem.m, problem.n, problem.k}), INT32_MAX);

  Shader shader(launches, template_of(tiling.algorithm), tiling.threads(launches.capabilities));
  define_elements(shader, problem.dtype);
  bind_factors(shader, product, problem);
  bind_result(shader, result, result_axes, result_width(problem, tiling));
  shader.define("TILE_M", tiling.m);
  shader.define("TILE_N", tiling.n);
  shader.define("TILE_K", tiling.k);
  shader.define("WORKERS_M", tiling.workers_m);
  shader.define("WORKERS_N", tiling.workers_n);
  shader.define("SLICES", tiling.slices);
  // Only large tiles gain enough from this to pay for another shader.
  const bool has_whole_steps = tiling.m * tiling.n >= 64 * 128 && problem.k % tiling.k == 0;
  shader.define("WHOLE_STEPS", has_whole_steps ? "true" : "false");
  if (tiling.algorithm == Algorithm::Cooperative) {
    define_matrices(shader, problem, tiling,
                    plan_matrices(problem, tiling, launches.capabilities).value());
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
  const Problem problem = describe(product);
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
  // Kernels store along rows.
  if (pitch(result, target, rows) < pitch(result, target, columns)) {
    std::swap(product.factors[0], product.factors[1]);
    std::swap(rows, columns);
  }
  return product;
}

Problem describe(const Product& product) {
  const auto extent = [&](int axis) { return product.result.extent(product.result_axes[axis]); };
  return {.dtype = dtype_of(product.factors[0]),
          .batch = extent(kBatchAxis),
          .m = extent(kRowAxis),
          .n = extent(kColumnAxis),
          .k = product.k,
          .fetches = {choose_fetch(product.factors[0]), choose_fetch(product.factors[1])}};
}

void plan_product(Launches& launches, const Product& product, const Tiling& tiling) {
  if (tiling.parts > 1) return plan_parts(launches, product, tiling);
  plan_tiles(launches, product, tiling, product.result, product.result_axes);
}

void plan_product(Launches& launches, Product product) {
  product = oriented(std::move(product));
  plan_product(launches, product, choose_tiling(describe(product), launches.capabilities));
}

void define_elements(Shader& shader, DType dtype) {
  const DType wide = widened(dtype);
  shader.define("Sum", wide);
  shader.define("ZERO", glsl_constant(0, wide));
  shader.define("ELEMENT_BITS", 8 * size_of(dtype));
  shader.define("decode_element", fmt::format("decode_{}", dtype));
  shader.define("decode_sum", fmt::format("decode_{}", wide));
  shader.define("encode_sum", fmt::format("encode_{}", wide));
}

}  // namespace pumice::kernels
