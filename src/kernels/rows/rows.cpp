#include "kernels/rows/rows.h"

#include <array>
#include <bit>
#include <iterator>
#include <utility>

#include "expr/glsl.h"
#include "kernels/map/map.h"
#include "kernels/rows/program.h"
#include "kernels/rows/tiling.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

using namespace rows;

// As in partial.glsl.
constexpr std::array kKindNames{"sum", "product", "max", "min", "argmax", "argmin", "sum_exp"};

std::string calls_up_to(int count) {
  std::string calls;
  for (int i = 0; i < count; ++i) calls += fmt::format("X({}) ", i);
  return calls;
}

// The lists that rows.glsl expands.
void define_folds(Shader& shader, const Program& program) {
  std::string folds;
  std::string kept;
  for (int k = 0; const Fold& fold : program.folds) {
    const DType dtype = fold.value.dtype();
    fmt::format_to(std::back_inserter(folds), "X({}, {}, {}, {}, {}, value{}, value{}) ",
                   fold.result, fold.pass, dtype, kKindNames[static_cast<int>(fold.kind)],
                   glsl_constant(fold.initial_value(), dtype), 2 * k, 2 * k + 1);
    if (fold.kept) kept += fmt::format("X({}, {}, value{}) ", *fold.kept, fold.pass, 2 * k);
    ++k;
  }
  shader.define("EACH_FOLD(X)", std::move(folds));
  shader.define("EACH_KEPT(X)", std::move(kept));
  shader.define("PARTIAL_WORDS", program.partial_words());
  shader.define("WRITE_PASSES(X)", calls_up_to(program.passes()));
}

void launch(Launches& launches, const Program& program, const Tiling& tiling) {
  const Body elements = program.elements();
  Body rows = program.body;
  rows.stores = program.row_stores();
  const std::int64_t columns = elements.extent(tiling.columns);
  const std::int64_t stride = std::int64_t{tiling.team} * tiling.column_width();
  check_addressable(columns + tiling.parts * tiling.steps * stride);

  Shader shader(launches, "kernels/rows/rows.glsl", tiling.threads);
  shader.accessors(elements, {tiling.rows, tiling.columns},
                   {{"elements", tiling.across ? 0 : 1, tiling.width}});
  shader.accessors(rows, {tiling.rows, rows.dims_of({kPart})}, {{"rows", 0, tiling.row_width()}});
  define_folds(shader, program);
  shader.define("STEPS", tiling.steps);
  shader.define("WHOLE_STEPS", tiling.whole_steps);
  shader.define("REPEATS", tiling.repeats);
  shader.define("WRITE_REPEATS(X)", calls_up_to(tiling.repeats));
  shader.define("HELD", tiling.held);
  shader.define("STORES_ELEMENTS", !elements.stores.empty());
  shader.define("STORES_ROWS", !rows.stores.empty());
  shader.size("row_count", rows.extent(tiling.rows));
  shader.size("column_count", columns);
  shader.size("team_bits", std::countr_zero<unsigned>(tiling.team));
  shader.size("spacing", tiling.spacing);
  shader.size("parts", tiling.parts);
  shader.divisor("tiles", tiling.tiles);
  shader.launch(tiling.tiles * tiling.parts);
}

// Scratch memory with an element for each point of these dims, outermost first.
Operand scratch_over(Launches& launches, const Body& body, const Dims& dims, DType dtype) {
  Operand array = launches.scratch(dtype, pick(body.sizes, dims));
  const Strides steps = std::exchange(array.strides, Strides(body.rank(), 0));
  for (std::size_t i = 0; i < dims.size(); ++i) array.strides[dims[i]] = steps[i];
  return array;
}

Expr result_of(Program& program, const Fold& fold) {
  const Body& body = program.body;
  return program.add_operand(
      {Operand::Kind::Result, body.results[fold.result], fold.result, Strides(body.rank(), 0)});
}

void append_dim(Body& body, std::int64_t size, std::int64_t origin) {
  body.sizes.push_back(size);
  body.origins.push_back(origin);
  for (Operand& operand : body.operands) operand.strides.push_back(0);
  for (Store& store : body.stores) store.target.strides.push_back(0);
}

void drop_columns(Body& body) {
  for (const std::int64_t dim : body.dims_of({kColumn})) body.sizes[dim] = 1;
}

void plan_program(Launches& launches, Program program);

// Folds the parts of each row into scratch memory, and then folds that. The program has one pass
// and no stores to elements.
void plan_split(Launches& launches, Program program, const Tiling& tiling) {
  append_dim(program.body, tiling.parts, kPart);
  Program parts = program;
  parts.body.stores.clear();
  Dims dims = tiling.rows;
  dims.insert(tiling.across ? dims.begin() : dims.end(), program.body.rank() - 1);
  const auto pass_on = [&](const Expr& partial) {
    const Operand array = scratch_over(launches, parts.body, dims, partial.dtype());
    parts.body.stores.push_back({array, partial});
    return program.add_operand(array);
  };

  for (Fold& fold : program.folds) {
    Expr value = result_of(parts, fold);
    if (const std::optional<Fold::Kind> partner = fold.partner()) {
      fold.tag = pass_on(cast(value, fold.tag.dtype()));
      parts.folds.push_back({*partner, static_cast<int>(parts.body.results.size()), fold.value});
      value = parts.add_result(fold.value.dtype());
    }
    fold.value = pass_on(value);
  }
  launch(launches, parts, tiling);

  drop_columns(program.body);
  program.body.origins.back() = kColumn;
  plan_program(launches, std::move(program));
}

// Gives each pass its own launches, with the results in memory between them.
void plan_staged(Launches& launches, Program program, const Dims& rows) {
  for (int pass = 0; pass < program.passes(); ++pass) {
    Program stage{program.body, {}};
    const bool stores_rows = pass + 1 == program.passes();
    stage.body.stores = stores_rows ? program.row_stores() : std::vector<Store>();
    for (Fold fold : program.folds) {
      if (std::exchange(fold.pass, 0) != pass) continue;
      const Expr result = result_of(stage, fold);
      const Operand array = scratch_over(launches, stage.body, rows, result.dtype());
      stage.body.stores.push_back({array, result});
      for (Operand& operand : program.body.operands) {
        if (operand.kind == Operand::Kind::Result && operand.id == fold.result) operand = array;
      }
      stage.folds.push_back(std::move(fold));
    }
    const Tiling tiling = choose_tiling(stage, launches.capabilities);
    tiling.parts > 1 ? plan_split(launches, stage, tiling) : launch(launches, stage, tiling);
  }

  Body map = program.body;
  map.results.clear();
  map.stores = program.element_stores();
  if (!map.stores.empty()) plan_map(launches, map);
}

void plan_program(Launches& launches, Program program) {
  const Tiling tiling = choose_tiling(program, launches.capabilities);
  if (program.rereads()) tiling.held ? program.keep_values() : program.merge_exponential_sums();
  if (tiling.parts == 1) return launch(launches, program, tiling);
  if (!program.rereads()) return plan_split(launches, std::move(program), tiling);
  plan_staged(launches, std::move(program), tiling.rows);
}

}  // namespace

Scalar identity(Reduction reduction, DType dtype) {
  if (reduction == Reduction::Max) return Scalar::lowest(dtype);
  if (reduction == Reduction::Min) return Scalar::highest(dtype);
  return reduction == Reduction::Product ? 1 : 0;
}

void plan_rows(Launches& launches, const Body& body, const std::vector<Reduction>& reductions) {
  plan_program(launches, Program::from(body, reductions));
}

}  // namespace pumice::kernels
