#include "kernels/matvec/matvec.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "expr/glsl.h"
#include "kernels/map/map.h"
#include "kernels/matvec/tiling.h"
#include "kernels/rows/rows.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

using namespace matvec;

// Axes are the batch, the rows or the columns, and then K.
constexpr int kOuterAxis = 1;
constexpr int kInnerAxis = 2;

// The logical dims of a matvec's bodies.
struct Roles {
  Dims batch;
  Dims rows;  // with the batch dims along which the matrices repeat
  std::int64_t last;

  explicit Roles(const Body& matrix) : last(matrix.rank() - 1) {
    for (std::int64_t dim = 0; dim + 1 < last; ++dim) {
      (matrix.operands[0].strides[dim] == 0 ? rows : batch).push_back(dim);
    }
    rows.push_back(last - 1);
  }

  Axes of_matrix() const { return {batch, {last - 1}, {last}}; }
  // Of the rows, or of the result.
  Axes of(const Body& body) const {
    return {body.dims_of(batch), body.dims_of(rows), body.dims_of({last})};
  }
};

std::int64_t depth_of(const Matvec& matvec, const Roles& roles) {
  return matvec.rows.extent(matvec.rows.dims_of({roles.last}));
}

int element_bits(const Matvec& matvec, std::int64_t k) {
  const Body& elements = matvec.matrices[0].elements;
  return static_cast<int>(elements.sizes.back() * 8 * size_of(elements.operands[0].dtype) / k);
}

Problem describe(const Matvec& matvec, const Roles& roles) {
  const Axes axes = roles.of(matvec.result);
  Problem problem{.batch = matvec.result.extent(axes[0]),
                  .m = matvec.result.extent(axes[1]),
                  .n = matvec.result.extent(axes[2]),
                  .k = depth_of(matvec, roles),
                  .matrices = static_cast<int>(matvec.matrices.size()),
                  .sum_bytes = size_of(matvec.result.results[0]),
                  .computes_rows = matvec.rows.values.back().argument_index() < 0 ||
                                   matvec.rows.values.size() > 1,
                  .is_quantized = matvec.matrices[0].scales.has_value(),
                  .row_bytes = size_of(matvec.rows.values.back().dtype())};
  problem.width = 8 * kVectorBytes / element_bits(matvec, problem.k);
  if (problem.is_quantized) return problem;

  const Strides& strides = matvec.matrices[0].elements.operands[0].strides;
  problem.along_k = problem.n == 1 || (problem.k > 1 && std::abs(strides[roles.last]) <=
                                                            std::abs(strides[roles.last - 1]));
  const auto is_packed = [&](const Matrix& matrix) {
    return spread(matrix.elements, matrix.elements.operands[0], roles.of_matrix(),
                  problem.along_k ? kInnerAxis : kOuterAxis, problem.width) == Spread::Packed;
  };
  // Single loads coalesce too, since neighbouring threads take neighbouring elements.
  if ((problem.along_k ? problem.k : problem.n) % problem.width != 0 ||
      !std::ranges::all_of(matvec.matrices, is_packed)) {
    problem.width = 1;
  }
  return problem;
}

// Accessor `row`, and the holes of staged_rows.glsl.
void bind_rows(Shader& shader, const Body& rows, const Axes& axes, const Problem& problem,
               const Tiling& tiling) {
  const int width = tiling.is_staged ? tiling.staged_width(problem) : tiling.depth;
  shader.accessors(rows, axes, {{"row", kInnerAxis, width}});
  shader.define("IS_STAGED", tiling.is_staged);
  shader.define("IN_HALVES", tiling.in_halves);
  if (!tiling.is_staged) return;
  const std::size_t statistics = rows.values.size() - 1;
  std::string calls;
  for (std::size_t i = 0; i < statistics; ++i) calls += fmt::format("X({}) ", i);
  shader.define("EACH_STATISTIC(X)", std::move(calls));
  shader.define("last_row_value", fmt::format("row_value{}", statistics));
  shader.define("FETCHES", tiling.staged_fetches(problem));
}

// The holes of block.glsl.
void bind_matrices(Shader& shader, const Matvec& matvec, const Roles& roles, const Problem& problem,
                   const Tiling& tiling) {
  constexpr std::array<std::string_view, 2> kElements{"first", "second"};
  constexpr std::array<std::string_view, 2> kScales{"first_scale", "second_scale"};
  const int bits = element_bits(matvec, problem.k);
  const DType dtype = matvec.matrices[0].elements.operands[0].dtype;
  for (std::size_t i = 0; const auto& [elements, scales] : matvec.matrices) {
    const Accessor along{kElements[i], kInnerAxis, tiling.depth * bits / 8 / size_of(dtype)};
    const Accessor across{kElements[i], kOuterAxis, tiling.columns};
    shader.accessors(elements, roles.of_matrix(), {problem.along_k ? along : across});
    if (scales) shader.accessors(*scales, {{0}, {1}}, {{kScales[i]}});
    ++i;
  }
  const std::optional<Body>& scales = matvec.matrices[0].scales;
  if (scales) shader.divisor("group_depth", problem.k / scales->sizes[1]);
  shader.define("MATRICES", problem.matrices);
  shader.define("IS_QUANTIZED", scales.has_value());
  shader.define("ALONG_K", problem.along_k ? "true" : "false");
  shader.define("IS_FLOAT16", dtype == DType::Float16);
  shader.define("ELEMENT_BITS", bits);
  shader.define("decode_element(chunk, i)",
                fmt::format("decode_{}(field{}(chunk, i))", dtype, bits));
}

// The result's last axis counts the parts of K.
void launch(Launches& launches, const Matvec& matvec, const Problem& problem, const Tiling& tiling,
            const Body& result, Axes result_axes) {
  // The kernel counts a little past the ends, and must not wrap.
  check_addressable(std::max(problem.n, problem.k), INT32_MAX);
  const Roles roles(matvec.matrices[0].elements);
  Shader shader(launches, "kernels/matvec/matvec.glsl", tiling.threads);
  bind_rows(shader, matvec.rows, roles.of(matvec.rows), problem, tiling);
  bind_matrices(shader, matvec, roles, problem, tiling);
  result_axes.resize(4);
  shader.accessors(result, result_axes, {{"out"}});
  shader.define("Sum", result.results[0]);
  shader.define("ZERO", glsl_constant(0, result.results[0]));
  shader.define("SLICES", tiling.slices);
  shader.define("JOINED", tiling.joined(problem, launches.capabilities));
  shader.define("ROWS", tiling.rows);
  shader.define("COLUMNS", tiling.columns);
  shader.define("DEPTH", tiling.depth);
  shader.define("BLOCKS", tiling.blocks);
  shader.define("IS_SPLIT", tiling.parts > 1 ? "true" : "false");
  shader.size("rows", problem.m);
  shader.size("columns", problem.n);
  shader.size("depth", problem.k);
  shader.size("part_depth", tiling.part_depth(problem));
  shader.divisor("row_tiles", tiling.row_tiles(problem));
  shader.divisor("column_tiles", tiling.column_tiles(problem));
  shader.divisor("parts", tiling.parts);
  shader.launch(tiling.workgroups(problem),
                2 * problem.matrices * problem.batch * problem.m * problem.n * problem.k);
}

// The sums of each part go to scratch memory, and a row program adds them in a fixed order.
void plan_parts(Launches& launches, const Matvec& matvec, const Problem& problem,
                const Tiling& tiling, Axes axes) {
  Body total = matvec.result;
  axes.push_back({total.rank()});
  total.origins.assign(total.sizes.size(), kRow);
  total.origins.push_back(kColumn);
  total.sizes.push_back(tiling.parts);
  for (Operand& operand : total.operands) operand.strides.push_back(0);
  for (Store& store : total.stores) store.target.strides.push_back(0);

  Body parts{.sizes = total.sizes, .origins = total.origins, .results = total.results};
  for (int i = 0; const DType dtype : total.results) {
    const Operand sums = launches.scratch(dtype, total.sizes);
    parts.operands.push_back({Operand::Kind::Result, dtype, i, Strides(total.sizes.size(), 0)});
    parts.stores.push_back({sums, Expr::argument(i++, dtype)});
    total.values.push_back(Expr::argument(static_cast<int>(total.operands.size()), dtype));
    total.operands.push_back(sums);
  }
  launch(launches, matvec, problem, tiling, parts, axes);
  plan_rows(launches, total, std::vector(total.results.size(), Reduction::Sum));
}

// Computes the rows in a launch of their own, and gives a body that reads them.
Body plan_rows_first(Launches& launches, Body rows, const Roles& roles) {
  const Expr element = rows.values.back();
  const Operand array = launches.scratch(element.dtype(), rows.sizes);
  Body reader = Body::reading(rows.sizes, array);
  reader.origins = rows.origins;
  rows.values.pop_back();
  rows.stores.push_back({array, element});
  if (rows.values.empty()) {
    plan_map(launches, rows);
  } else {
    for (std::int64_t& origin : rows.origins) origin = origin == roles.last ? kColumn : kRow;
    plan_rows(launches, rows, std::vector(rows.values.size(), Reduction::Sum));
  }
  return reader;
}

}  // namespace

void plan_matvec(Launches& launches, const Matvec& matvec) {
  const Roles roles(matvec.matrices[0].elements);
  const Problem problem = describe(matvec, roles);
  const Tiling tiling = choose_tiling(problem, launches.capabilities);
  if (problem.computes_rows && !tiling.is_staged) {
    return plan_matvec(
        launches, {plan_rows_first(launches, matvec.rows, roles), matvec.matrices, matvec.result});
  }
  const Axes axes = roles.of(matvec.result);
  if (tiling.parts > 1) return plan_parts(launches, matvec, problem, tiling, axes);
  launch(launches, matvec, problem, tiling, matvec.result, axes);
}

}  // namespace pumice::kernels
