// A scan sees an array as [outer, length, inner]: `outer` matrices, each scanned down its columns.
// A workgroup walks down them a tile at a time. If that leaves too few workgroups, the length is
// cut into chunks: one pass totals each chunk, the totals are scanned, and a last pass starts from
// them.
#include "kernels/scan/scan.h"

#include <algorithm>
#include <bit>

#include "expr/glsl.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

// Walking this many tiles takes about as long as the two further dispatches that chunks need.
constexpr std::int64_t kFewTiles = 4;
// Some drivers end a long loop early.
constexpr std::int64_t kMostTiles = 1024;

// One side of a scan, with its dims sorted into the three kinds.
struct Side {
  const Body& body;
  Dims outer;
  Dims along;
  Dims inner;

  Axes flat() const { return {joined(joined(outer, along), inner)}; }
  Axes rows_and_columns() const { return {along, joined(outer, inner)}; }

  static Dims joined(Dims a, const Dims& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }
};

struct Problem {
  Scan scan;
  DType dtype;
  Side input;
  Side output;
  std::int64_t outer = input.body.extent(input.outer);
  std::int64_t length = input.body.extent(input.along);
  std::int64_t inner = input.body.extent(input.inner);

  // Elements in the widest load or store.
  int vector_width() const {
    return std::min(natural_width(input.body, input.flat(), 0),
                    natural_width(output.body, output.flat(), 0));
  }
};

// Nests the logical dims as the first store does, so that writes are coalesced.
Problem describe(Scan scan, std::int64_t dim, const Body& input, const Body& output) {
  Dims order;
  for (const std::int64_t part : output.layout(output.stores[0].target).order()) {
    const std::int64_t logical = output.origins[part];
    if (output.sizes[part] > 1 && std::ranges::count(order, logical) == 0) order.push_back(logical);
  }
  const auto at = std::ranges::find(order, dim);
  const Dims outer(order.begin(), at);
  const Dims inner(at == order.end() ? at : at + 1, order.end());
  const auto side = [&](const Body& body) {
    return Side{body, body.dims_of(outer), body.dims_of({dim}), body.dims_of(inner)};
  };
  return {scan, input.values[0].dtype(), side(input), side(output)};
}

// A workgroup's threads stand `depth` deep and `breadth` across, and each takes `run` rows.
struct Tiling {
  bool staged;  // whether tiles pass through shared memory
  int threads;
  int width;  // of a load or store
  int run;
  std::int64_t breadth;
  std::int64_t depth;
  std::int64_t matrices;  // in a staged tile
  std::int64_t groups;    // workgroups for each chunk

  std::int64_t rows() const { return depth * run; }
};

// Narrow matrices: a tile is whole rows, which lie together in memory.
Tiling staged_tiling(const Problem& problem, const gpu::Capabilities& capabilities) {
  const int threads = std::min<int>(256, capabilities.max_threads);
  const int width = std::min<int>(problem.vector_width(), 4);
  const int value_bytes = std::max(size_of(problem.dtype), 4);
  int slots = std::clamp<int>(4 * problem.vector_width(), 8, 32);
  while (threads * (slots + 2) * value_bytes > capabilities.shared_bytes) slots /= 2;
  // An odd run spreads threads over the banks, and the spare slot lets a tile start anywhere.
  const int run = slots - 1;
  const std::int64_t depth = threads / problem.inner;
  const std::int64_t matrices = std::max<std::int64_t>(depth * run / problem.length, 1);
  return {true,          threads, width,    run,
          problem.inner, depth,   matrices, ceil_div(problem.outer, matrices)};
}

// Wide matrices: threads side by side read a row. They stand deep only if columns are too few.
Tiling direct_tiling(const Problem& problem, const gpu::Capabilities& capabilities) {
  const int threads = std::min<int>(256, capabilities.max_threads);
  const int widest = std::min<int>(problem.vector_width(), 4);
  const int width = problem.inner % widest == 0 ? widest : 1;
  const int run = width == 1 ? 16 : 8;
  const std::int64_t vectors = problem.outer * problem.inner / width;
  const std::int64_t wanted = 384 * capabilities.cores;
  const std::int64_t least_breadth = 32 / width;
  std::int64_t depth = 1;
  while (vectors * depth < wanted && depth * run < problem.length &&
         threads / depth > least_breadth) {
    depth *= 2;
  }
  const std::int64_t breadth = threads / depth;
  return {false, threads, width, run, breadth, depth, 1, ceil_div(vectors, breadth)};
}

// The rows that one workgroup walks: all of them, or a whole number of tiles.
std::int64_t chunk_rows(const Problem& problem, const Tiling& tiling, int cores) {
  const std::int64_t tiles = ceil_div(problem.length, tiling.rows());
  const bool is_parallel = tiling.groups >= 2 * cores;
  if (tiles <= (is_parallel ? kMostTiles : kFewTiles)) return problem.length;
  const std::int64_t chunks = std::max<std::int64_t>(64 * cores / tiling.groups, 2);
  return std::min(ceil_div(tiles, chunks), kMostTiles) * tiling.rows();
}

enum class Pass : std::uint8_t {
  Whole,   // scans from the top
  Totals,  // stores the total of each chunk but the last
  Resume,  // scans each chunk, from the scanned totals
};

// Bit i is set if a matrix starts i rows after another does.
std::uint32_t starts_pattern(std::int64_t length) {
  std::uint32_t pattern = 0;
  for (std::int64_t row = 0; row < 32; row += length) pattern |= 1U << row;
  return pattern;
}

void bind_staged(Shader& shader, const Problem& problem, const Tiling& tiling, Pass pass) {
  shader.accessors(problem.input.body, problem.input.flat(),
                   {{"source", 0, tiling.width}, {"source_edge"}});
  if (pass != Pass::Totals) {
    shader.accessors(problem.output.body, problem.output.flat(),
                     {{"target", 0, tiling.width}, {"target_edge"}});
  }
  const std::int64_t count = problem.outer * problem.length * problem.inner;
  check_addressable(count, INT32_MAX);
  shader.size("count", count);
  shader.size("group_rows", tiling.matrices * problem.length);
  shader.divisor("height", problem.length);
  shader.size("starts_pattern", starts_pattern(problem.length));
}

void bind_direct(Shader& shader, const Problem& problem, const Tiling& tiling, Pass pass) {
  shader.accessors(problem.input.body, problem.input.rows_and_columns(),
                   {{"source", 1, tiling.width}});
  if (pass != Pass::Totals) {
    shader.accessors(problem.output.body, problem.output.rows_and_columns(),
                     {{"target", 1, tiling.width}});
  }
  shader.define("DEEP", tiling.depth > 1);
  shader.size("height", problem.length);
  shader.size("columns", problem.outer * problem.inner);
}

void launch(Launches& launches, const Problem& problem, const Tiling& tiling, Pass pass,
            std::int64_t rows, const Body* totals = nullptr) {
  const bool is_sum = problem.scan == Scan::Sum;
  const int lanes = tiling.staged ? 1 : tiling.width;
  const std::int64_t chunks = ceil_div(problem.length, rows) - (pass == Pass::Totals ? 1 : 0);

  Shader shader(launches, tiling.staged ? "kernels/scan/staged.glsl" : "kernels/scan/direct.glsl",
                tiling.threads);
  (tiling.staged ? bind_staged : bind_direct)(shader, problem, tiling, pass);
  if (totals != nullptr) shader.accessors(*totals, {{1}, {0, 2}}, {{"totals", 1, lanes}});
  shader.define("T", problem.dtype);
  shader.define("COMBINE", std::string(is_sum ? "add" : "mul"));
  shader.define("IDENTITY", glsl_constant(is_sum ? 0 : 1, problem.dtype));
  shader.define("COMPENSATED", is_sum && is_floating(problem.dtype));
  shader.define("STORES_TOTALS", pass == Pass::Totals);
  shader.define("RESUMES", pass == Pass::Resume);
  shader.define("LANES", lanes);
  shader.define("RUN", tiling.run);
  shader.divisor("breadth", tiling.breadth);
  shader.size("depth", tiling.depth);
  shader.size("chunk_rows", rows);
  shader.divisor("chunks", chunks);
  shader.launch(tiling.groups * chunks);
}

}  // namespace

void plan_scan(Launches& launches, Scan scan, std::int64_t dim, const Body& input,
               const Body& output) {
  const gpu::Capabilities& capabilities = launches.capabilities;
  const Problem problem = describe(scan, dim, input, output);
  const Tiling tiling = problem.inner < 32 ? staged_tiling(problem, capabilities)
                                           : direct_tiling(problem, capabilities);
  const std::int64_t rows = chunk_rows(problem, tiling, capabilities.cores);
  if (rows >= problem.length) return launch(launches, problem, tiling, Pass::Whole, problem.length);

  const Shape sizes{problem.outer, ceil_div(problem.length, rows) - 1, problem.inner};
  const Operand totals = launches.scratch(problem.dtype, sizes);
  const Body reading = Body::reading(sizes, totals);
  const Body writing = Body::writing(sizes, totals);
  launch(launches, problem, tiling, Pass::Totals, rows, &writing);
  if (sizes[1] > 1) plan_scan(launches, scan, 1, reading, writing);
  launch(launches, problem, tiling, Pass::Resume, rows, &reading);
}

}  // namespace pumice::kernels
